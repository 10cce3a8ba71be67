// A fabric built from scenario text, and driven by statements.
#ifndef IBWAY_TESTS_FABRIC_SUPPORT_H
#define IBWAY_TESTS_FABRIC_SUPPORT_H

#include "sim/scenario/scenario.h"
#include "support.h"

#include <gtest/gtest.h>
#include <stdexcept>

inline std::string take_message(GError *error)
{
    std::string message = error ? error->message : "";

    g_clear_error(&error);
    return message;
}

inline testing::AssertionResult contains(const std::string &text, const std::string &part)
{
    if (text.find(part) != std::string::npos)
        return testing::AssertionSuccess();
    return testing::AssertionFailure() << "'" << part << "' is not in '" << text << "'";
}

struct Subnet {
    struct scenario *scenario;
    struct fabric *fabric;

    // A topology's text, if given, replaces the fabric of the header.
    explicit Subnet(const std::string &header, const std::string &topology = "")
    {
        GError *error = nullptr;
        char *path = nullptr;

        if (!topology.empty()) {
            close(g_file_open_tmp(nullptr, &path, nullptr));
            g_file_set_contents_full(path, topology.c_str(), -1, G_FILE_SET_CONTENTS_NONE, 0600,
                                     nullptr);
        }
        scenario = scenario_parse(header.data(), header.size(), nullptr, path, &error);
        if (path)
            unlink(path);
        g_free(path);
        if (!scenario)
            throw std::runtime_error(take_message(error));
        fabric = scenario_build(scenario);
    }

    Subnet(const Subnet &) = delete;

    ~Subnet()
    {
        fabric_free(fabric);
        scenario_free(scenario);
    }

    struct fabric_port *port(uint32_t host_number, uint32_t ordinal = 1) const
    {
        return &fabric_host(fabric, host_number - 1)->ports[ordinal - 1];
    }

    // The error, or "".
    std::string attempt(const std::string &text) const
    {
        GError *error = nullptr;
        struct statement *statement = statement_parse(fabric, text.c_str(), &error);

        if (statement)
            scenario_apply(fabric, statement, &error);
        statement_free(statement);
        return take_message(error);
    }

    void apply(const std::string &text) const
    {
        EXPECT_EQ(attempt(text), "") << text;
    }

    void settle() const
    {
        while (fabric_run_one(fabric, IBWAY_NEVER))
            continue;
    }
};

#endif
