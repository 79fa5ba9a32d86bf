#include "autotune/bundle/manifest.h"

#include "support/error.h"

namespace stride0 {
namespace {

constexpr std::string_view header = "stride0-bundle 4";

}  // namespace

std::string write_manifest(const std::vector<TuningProblem>& problems) {
  std::ostringstream out;
  out << header << "\n" << problems.size() << "\n";
  for (const TuningProblem& p : problems) {
    for (const std::string& text : {p.lines, p.work, join(p.traits, " "), p.key.kernel,
                                    p.key.pattern, p.key.size_class, p.key.target, p.key.compiler})
      out << std::quoted(text) << " ";
    out << int{p.size} << " " << p.can_store_untuned << " " << p.weight << " " << p.is_made_up
        << " " << p.exact << " " << p.calls.size() << " " << p.candidates.size() << " "
        << p.samples.size() << "\n";
    for (const TrialCall& c : p.calls)
      out << std::quoted(to_string(c.shapes)) << " " << std::quoted(c.label) << " " << c.function
          << " " << c.original << " " << c.kernel << " " << c.bytes.least << " " << c.bytes.most
          << " " << c.weight << "\n";
    for (const Candidate& c : p.candidates)
      out << std::quoted(c.schedule) << " " << c.place << " " << c.gives_up_threads << "\n";
    for (const Sample& s : p.samples)
      out << s.result << " " << s.index << " " << s.value.real << " " << s.value.imaginary << "\n";
  }
  return std::move(out).str();
}

std::vector<TuningProblem> read_manifest(const std::string& text) {
  if (!text.starts_with(str(header, "\n")))
    refuse("sweep.txt is missing, or does not start with '", header, "'; export the bundle again");
  std::istringstream in(text.substr(header.size()));
  std::vector<TuningProblem> problems;
  size_t count = 0;
  for (in >> count; in && problems.size() < count;) {
    TuningProblem& p = problems.emplace_back();
    std::string traits;
    for (std::string* field : {&p.lines, &p.work, &traits, &p.key.kernel, &p.key.pattern,
                               &p.key.size_class, &p.key.target, &p.key.compiler})
      in >> std::quoted(*field);
    size_t calls = 0;
    size_t candidates = 0;
    size_t samples = 0;
    int size = 0;
    in >> size >> p.can_store_untuned >> p.weight >> p.is_made_up >> p.exact >> calls >>
        candidates >> samples;
    p.size = static_cast<runtime::SizeClass>(size);
    p.traits = split(traits, ' ');
    std::string shapes;
    for (TrialCall c; p.calls.size() < calls && in >> std::quoted(shapes) >> std::quoted(c.label) >>
                                                    c.function >> c.original >> c.kernel >>
                                                    c.bytes.least >> c.bytes.most >> c.weight;)
      p.calls.emplace_back(c).shapes = parse_shapes(shapes);
    for (Candidate c; p.candidates.size() < candidates &&
                      in >> std::quoted(c.schedule) >> c.place >> c.gives_up_threads;)
      p.candidates.push_back(c);
    for (Sample s{}; p.samples.size() < samples &&
                     in >> s.result >> s.index >> s.value.real >> s.value.imaginary;)
      p.samples.push_back(s);
  }
  if (!in) refuse("sweep.txt is cut short or damaged; export the bundle again");
  return problems;
}

}  // namespace stride0
