/* ibway-sim: chooses the command, and gives every command the same help and usage errors. */
#include "sim/commands.h"

#include <ibway/text.h>
#include <locale.h>
#include <stdio.h>
#include <string.h>

struct command {
    const char *name;
    const char *operands;
    const char *summary;
    int (*run)(int argc, char **argv);
};

static const struct command commands[] = {
    {"run", "FILE...", "Replay scenarios in virtual time", run_scenarios_command},
    {"search", "--seeds A-B", "Run a random fault scenario for each seed", search_command},
    {"topology", "FILE", "Read a topology and count what is in it", topology_command},
    {"live", "FILE --dir DIR", "Serve a scenario's fabric to real programs", live_command},
    {"exec", "--dir DIR HOST -- COMMAND...", "Run a program on a live fabric's host", exec_command},
    {"do", "--dir DIR 'STATEMENT'", "Apply one statement to a live fabric", do_command},
};

static const struct command *running;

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

int command_misused(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *complaint = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    fprintf(stderr, "ibway-sim %s: %s\nUsage: ibway-sim %s [OPTION...] %s\n", running->name,
            complaint, running->name, running->operands);
    return STATUS_BAD_INPUT;
}

/* GLib names an unknown flag, but suggests nothing. */
static char *flag_hint(char **argv, const GOptionEntry *flags)
{
    for (; *argv && strcmp(*argv, "--") != 0; argv++) {
        if (!g_str_has_prefix(*argv, "--"))
            continue;

        g_autofree char *name = g_strndup(*argv + 2, strcspn(*argv + 2, "="));
        struct ibway_nearest nearest = {.word = name};

        for (const GOptionEntry *flag = flags; flag->long_name; flag++)
            ibway_nearest_offer(&nearest, flag->long_name);
        if (nearest.best && strcmp(nearest.best, name) != 0)
            return g_strdup_printf("; did you mean '--%s'?", nearest.best);
    }
    return g_strdup("");
}

bool command_parse(int *argc, char ***argv, const GOptionEntry *flags)
{
    g_autoptr(GOptionContext) context = g_option_context_new(running->operands);
    g_autofree char *hint = flag_hint(*argv, flags);
    g_autoptr(GError) error = NULL;

    g_option_context_set_summary(context, running->summary);
    g_option_context_add_main_entries(context, flags, NULL);
    if (g_option_context_parse(context, argc, argv, &error))
        return true;
    command_misused("%s%s", error->message, hint);
    return false;
}

static int run_command(const struct command *command, int argc, char **argv)
{
    g_autofree char *name = g_strconcat("ibway-sim ", command->name, NULL);

    g_set_prgname(name);
    running = command;

    int status = command->run(argc, argv);

    if (fflush(stdout) != 0 || ferror(stdout)) {
        fprintf(stderr, "%s: cannot write the output\n", name);
        return status ? status : STATUS_FAILED;
    }
    return status;
}

int main(int argc, char **argv)
{
    /* GLib converts arguments and help by the character set. Numbers stay as C prints them. */
    setlocale(LC_CTYPE, "");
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

    struct ibway_nearest nearest = {.word = argv[1]};

    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
        if (strcmp(argv[1], commands[i].name) == 0)
            return run_command(&commands[i], argc - 1, argv + 1);
        ibway_nearest_offer(&nearest, commands[i].name);
    }
    ibway_nearest_offer(&nearest, "--help");
    ibway_nearest_offer(&nearest, "--version");
    fprintf(stderr, "ibway-sim: unknown command '%s'%s\n'ibway-sim --help' lists the commands.\n",
            argv[1], ibway_nearest_hint(&nearest));
    return STATUS_BAD_INPUT;
}
