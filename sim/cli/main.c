/* ibway-sim: chooses the command. */
#include "sim/commands.h"
#include "sim/terminal.h"

#include <ibway/text.h>
#include <locale.h>
#include <stdio.h>
#include <string.h>

static const struct command commands[] = {
    {"run", "FILE...", "Replay scenarios in virtual time", run_scenarios_command},
    {"search", "--seeds A-B", "Run a random fault scenario for each seed", search_command},
    {"replay", "FILE", "Feed a daemon's recording to the engine, and compare", replay_command},
    {"topology", "FILE", "Read a topology and count what is in it", topology_command},
    {"diff", "TOPOLOGY", "List the paths that a new policy would change", diff_command},
    {"live", "FILE --dir DIR", "Serve a scenario's fabric to real programs", live_command},
    {"exec", "--dir DIR HOST -- COMMAND...", "Run a program on a live fabric's host", exec_command},
    {"do", "--dir DIR 'STATEMENT'", "Apply one statement to a live fabric", do_command},
    {"rsh", "--dir DIR HOST [COMMAND...]", "Run a shell command on a host, as ssh would",
     rsh_command},
    {"with", "[FILE] -- COMMAND...", "Start a live fabric, run a command on it, and clean up",
     with_command},
};

static void print_help(FILE *out)
{
    fputs("Usage: ibway-sim COMMAND [ARGUMENT...]\n\n"
          "Simulates an InfiniBand subnet whose hosts run ibway.\n\nCommands:\n",
          out);
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        fprintf(out, "  %-10s%s\n", commands[i].name, commands[i].summary);
    fputs("\n'ibway-sim COMMAND --help' lists a command's options; --version prints the release.\n"
          "Exit status: 0 success, 1 what was asked for failed, 2 bad usage or bad input.\n",
          out);
}

static const struct command *find_command(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        if (strcmp(name, commands[i].name) == 0)
            return &commands[i];
    return NULL;
}

int main(int argc, char **argv)
{
    /* GLib converts arguments and help by the character set. Numbers stay as C prints them. */
    setlocale(LC_CTYPE, "");
    if (argc > 0 && g_str_has_suffix(argv[0], "/" LIVE_SHELL))
        return command_run(find_command("rsh"), argc, argv);
    if (argc < 2) {
        print_help(stderr);
        return STATUS_BAD_INPUT;
    }
    if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0) {
        print_help(stdout);
        return STATUS_OK;
    }
    if (strcmp(argv[1], "--version") == 0) {
        printf("ibway-sim %s\n", ibway_version());
        return STATUS_OK;
    }
    if (find_command(argv[1]))
        return command_run(find_command(argv[1]), argc - 1, argv + 1);

    struct ibway_nearest nearest = {.word = argv[1]};

    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        ibway_nearest_offer(&nearest, commands[i].name);
    ibway_nearest_offer(&nearest, "--help");
    ibway_nearest_offer(&nearest, "--version");
    terminal_print(stderr,
                   "ibway-sim: unknown command '%s'%s\n'ibway-sim --help' lists the commands.\n",
                   argv[1], ibway_nearest_hint(&nearest));
    return STATUS_BAD_INPUT;
}
