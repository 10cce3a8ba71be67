// What the unit tests share: hexadecimal test vectors, and the optional reference data.
#ifndef IBWAY_TESTS_SUPPORT_H
#define IBWAY_TESTS_SUPPORT_H

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

using Bytes = std::vector<uint8_t>;

// Pads with zeros up to `size`.
Bytes from_hex(const std::string &hex, size_t size = 0);

// A file under tests/captures.
std::string capture_file(const std::string &name);

// A file under ../shared/data. Tests skip where that folder is absent.
std::optional<std::string> reference_file(const std::string &name);

#endif
