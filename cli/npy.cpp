#include "cli/npy.h"

#include <llvm/ADT/SmallVector.h>
#include <llvm/ADT/StringRef.h>
#include <llvm/Support/Endian.h>
#include <llvm/Support/Regex.h>

#include <algorithm>
#include <cstring>

#include "runtime/integers.h"
#include "support/error.h"
#include "support/limits.h"

namespace stride0 {
namespace {

constexpr std::string_view magic = "\x93NUMPY";

/// Without the byte order. The types of ml_dtypes are raw bytes to NumPy.
std::string type_code(Element element) {
  if (is_nibble(element) || (is_narrow_float(element) && element != Element::F16))
    return str("V", bytes_of(element));
  const std::pair<Kind, char> letters[] = {
      {Boolean, 'b'}, {Signed, 'i'}, {Unsigned, 'u'}, {Floating, 'f'}, {ComplexKind, 'c'}};
  return str(std::ranges::find(letters, info(element).kind, &std::pair<Kind, char>::first)->second,
             bytes_of(element));
}

void copy_from_fortran_order(std::string_view source, const Tensor& tensor) {
  const Shape& shape = tensor.shape();
  const int bytes = bytes_of(tensor.element());
  for (int64_t index = 0; index < tensor.count(); ++index) {
    int64_t stored = 0;
    int64_t rest = index;
    for (size_t axis = shape.size(); axis-- > 0; rest /= shape[axis])
      stored = stored * shape[axis] + rest % shape[axis];
    std::memcpy(&tensor.bytes()[index * bytes], &source[stored * bytes], bytes);
  }
}

}  // namespace

Tensor parse_npy(std::string_view contents, const std::string& name,
                 std::optional<Element> expected) {
  if (contents.starts_with("PK"))
    refuse(name, ": this is a .npz archive; save each array with numpy.save");
  if (!contents.starts_with(magic) || contents.size() < 12)
    refuse(name, ": this is not a .npy file, as numpy.save writes");
  const int version = static_cast<unsigned char>(contents[6]);
  if (version < 1 || version > 3)
    refuse(name, ": .npy format version ", version, " is not supported");
  const size_t start = version == 1 ? 10 : 12;
  const size_t length = version == 1 ? llvm::support::endian::read16le(&contents[8])
                                     : llvm::support::endian::read32le(&contents[8]);
  if (length > contents.size() - start || length > 1 << 16)
    refuse(name, ": its header is cut short or damaged");
  const auto field = [&](std::string_view key, std::string_view value) {
    llvm::SmallVector<llvm::StringRef> groups;
    if (!llvm::Regex(str("['\"]", key, "['\"] *: *", value))
             .match(contents.substr(start, length), &groups))
      refuse(name, ": its header has no '", key, "' that describes a plain array of numbers");
    return groups[1].str();
  };
  const std::string type = field("descr", "['\"]([<>|=]?[A-Za-z][0-9]*)");
  const std::string code = type.substr(type.find_first_not_of("<>|="));
  std::optional<Element> element;
  for (size_t i = 0; i < element_table.size(); ++i)
    if (type_code(static_cast<Element>(i)) == code) element = static_cast<Element>(i);
  if (code == "V1") {
    if (!expected || type_code(*expected) != code)
      refuse(name, ": it holds raw bytes ('", type,
             "'), which serve only for an argument of i4, ui4, f8E4M3FN or f8E5M2");
    element = expected;
  }
  // What numpy.save writes for this type, although numpy.load cannot read it.
  if (code == "f1") element = Element::F8E5M2;
  if (!element) refuse(name, ": its element type '", type, "' is not supported");

  Shape shape;
  for (const std::string& part : split(field("shape", "\\(([0-9L, ]*)\\)"), ','))
    if (const llvm::StringRef digits = llvm::StringRef(part).trim(" L"); !digits.empty())
      shape.push_back(parse_number<int64_t>(digits).value_or(-1));
  const int64_t count = runtime::count_elements(shape.data(), std::ssize(shape));
  if (count < 0 || shape.size() > limits::rank) refuse(name, ": no tensor can have its shape");
  const std::string_view data = contents.substr(start + length);
  if (std::ssize(data) < count * bytes_of(*element))
    refuse(name, ": it is cut short: the shape ", to_string(shape), " needs ",
           count * bytes_of(*element), " bytes, and there are ", data.size());

  const Tensor tensor(*element, shape);
  if (field("fortran_order", "(True|False)") == "True") {
    copy_from_fortran_order(data, tensor);
  } else {
    std::copy_n(data.begin(), tensor.bytes().size(), tensor.bytes().begin());
  }
  const int part = bytes_of(part_of(*element));
  for (auto word = tensor.bytes().begin(); type[0] == '>' && word != tensor.bytes().end();
       word += part)
    std::reverse(word, word + part);
  return tensor;
}

std::string npy_header(const Tensor& tensor) {
  std::string text = str("{'descr': '", bytes_of(tensor.element()) == 1 ? "|" : "<",
                         type_code(tensor.element()), "', 'fortran_order': False, 'shape': (",
                         join(tensor.shape()), tensor.shape().size() == 1 ? "," : "", "), }");
  text.resize(runtime::round_up(std::ssize(text) + 11, 64) - 11, ' ');
  const size_t length = text.size() + 1;
  return str(magic, '\1', '\0', static_cast<char>(length % 256), static_cast<char>(length / 256),
             text, "\n");
}

}  // namespace stride0
