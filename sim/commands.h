/* The commands of ibway-sim, and what they share. */
#ifndef IBWAY_SIM_COMMANDS_H
#define IBWAY_SIM_COMMANDS_H

#include <glib.h>
#include <stdbool.h>

/* In each live host's /run, a link to this program, which by that name is `ibway-sim rsh`. */
#define LIVE_SHELL "ibway-rsh"

enum exit_status { STATUS_OK = 0, STATUS_FAILED = 1, STATUS_BAD_INPUT = 2 };

struct command {
    const char *name;
    const char *operands;
    const char *summary;
    int (*run)(int argc, char **argv);
};

/* Runs a command, and makes sure that its output was written. */
int command_run(const struct command *command, int argc, char **argv);

/*
 * Takes a command's flags out of its arguments, leaving its name and its operands, and a `--`
 * if what follows looks like a flag. Exits on --help. Prints why and returns false on bad usage.
 */
bool command_parse(int *argc, char ***argv, const GOptionEntry *flags);
/* Prints a complaint and the running command's usage, and returns STATUS_BAD_INPUT. */
int command_misused(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* Each takes its own name as argv[0], and returns an enum exit_status. */
int run_scenarios_command(int argc, char **argv);
int search_command(int argc, char **argv);
int replay_command(int argc, char **argv);
int topology_command(int argc, char **argv);
int diff_command(int argc, char **argv);
int live_command(int argc, char **argv);
int exec_command(int argc, char **argv);
int rsh_command(int argc, char **argv);
int do_command(int argc, char **argv);
int with_command(int argc, char **argv);

#endif
