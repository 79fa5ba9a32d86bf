// A library's public side as C: its header, and the entries that forward to the runtime.
#pragma once

#include "generators/c_tables.h"

namespace stride0 {

/// Every character that C does not allow becomes '_'; a leading digit gets "n" before it.
std::string c_identifier(std::string_view name);

/// The C names of one function's entries.
struct EntryNames {
  std::string plain;
  std::string with;
  std::string shapes;
  // These two take arrays. They give way to other functions' names, and then carry a number.
  std::string call;
  std::string call_shapes;
};
/// Refuses names that collide.
std::vector<EntryNames> entry_names(const std::string& library,
                                    const std::vector<LibraryFunction>& functions);

/// NAME_record_calls, which also gives way.
std::string recorder_name(const std::string& library,
                          const std::vector<LibraryFunction>& functions);

std::string c_header(const std::string& library, const std::vector<LibraryFunction>& functions);
/// Goes after c_tables.
std::string c_entry_points(const std::string& library,
                           const std::vector<LibraryFunction>& functions);
std::vector<std::string> exported_symbols(const std::string& library,
                                          const std::vector<LibraryFunction>& functions);

}  // namespace stride0
