/* Gives every command the same help, flags and usage errors. */
#include "sim/commands.h"

#include "sim/terminal.h"

#include <ibway/text.h>
#include <stdio.h>
#include <string.h>

static const struct command *running;

int command_misused(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *complaint = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    terminal_print(stderr, "ibway-sim %s: %s\nUsage: ibway-sim %s [OPTION...] %s\n", running->name,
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

int command_run(const struct command *command, int argc, char **argv)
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
