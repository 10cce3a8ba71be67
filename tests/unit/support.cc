// What the unit tests share: hexadecimal test vectors, and the optional reference data.
#include "support.h"

#include <fstream>
#include <sstream>
#include <stdexcept>

Bytes from_hex(const std::string &hex, size_t size)
{
    Bytes bytes;
    for (size_t i = 0; i + 1 < hex.size(); i += 2)
        bytes.push_back(static_cast<uint8_t>(std::stoul(hex.substr(i, 2), nullptr, 16)));
    if (bytes.size() < size)
        bytes.resize(size);
    return bytes;
}

static std::optional<std::string> read_file(const std::string &path)
{
    std::ifstream file(path, std::ios::binary);
    if (!file)
        return std::nullopt;
    std::ostringstream text;
    text << file.rdbuf();
    return text.str();
}

std::string capture_file(const std::string &name)
{
    auto text = read_file(SOURCE_DIR "/tests/captures/" + name);
    if (!text)
        throw std::runtime_error("cannot read the capture " + name);
    return *text;
}

std::optional<std::string> reference_file(const std::string &name)
{
    return read_file(SOURCE_DIR "/../shared/data/" + name);
}
