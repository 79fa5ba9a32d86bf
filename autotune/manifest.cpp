#include "autotune/manifest.h"

#include "support/error.h"

namespace stride0 {
namespace {

constexpr std::string_view header = "stride0-bundle 1";

}  // namespace

std::string write_manifest(const std::vector<TuningProblem>& problems) {
  std::ostringstream out;
  out << header << "\n" << problems.size() << "\n";
  for (const TuningProblem& p : problems) {
    for (const std::string& text : {p.label, p.key.kernel, p.key.pattern, p.key.size_class,
                                    p.key.target, p.key.compiler, to_string(p.shapes)})
      out << std::quoted(text) << " ";
    out << p.function << " " << p.kernel << " " << p.exact << " " << p.candidates.size() << " "
        << p.samples.size() << "\n";
    for (const Candidate& c : p.candidates)
      out << std::quoted(c.schedule) << " " << c.starts_family << " " << c.variant << "\n";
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
    std::string shapes;
    for (std::string* field : {&p.label, &p.key.kernel, &p.key.pattern, &p.key.size_class,
                               &p.key.target, &p.key.compiler, &shapes})
      in >> std::quoted(*field);
    size_t candidates = 0;
    size_t samples = 0;
    in >> p.function >> p.kernel >> p.exact >> candidates >> samples;
    for (Candidate c; p.candidates.size() < candidates &&
                      in >> std::quoted(c.schedule) >> c.starts_family >> c.variant;)
      p.candidates.push_back(c);
    for (Sample s{}; p.samples.size() < samples &&
                     in >> s.result >> s.index >> s.value.real >> s.value.imaginary;)
      p.samples.push_back(s);
    if (in) p.shapes = parse_shapes(shapes);
  }
  if (!in) refuse("sweep.txt is cut short or damaged; export the bundle again");
  return problems;
}

}  // namespace stride0
