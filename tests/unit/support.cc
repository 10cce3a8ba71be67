// What the unit tests share: hexadecimal test vectors, and the optional reference data.
#include "support.h"

#include <fstream>
#include <sstream>

Bytes from_hex(const std::string &hex, size_t size)
{
    Bytes bytes;
    for (size_t i = 0; i + 1 < hex.size(); i += 2)
        bytes.push_back(static_cast<uint8_t>(std::stoul(hex.substr(i, 2), nullptr, 16)));
    if (bytes.size() < size)
        bytes.resize(size);
    return bytes;
}

std::optional<std::string> reference_file(const std::string &name)
{
    std::ifstream file(SOURCE_DIR "/../shared/data/" + name, std::ios::binary);
    if (!file)
        return std::nullopt;
    std::ostringstream text;
    text << file.rdbuf();
    return text.str();
}
