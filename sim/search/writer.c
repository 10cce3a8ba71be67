/* Writes the lines of a random scenario from patterns. */
#include "sim/search/writer.h"

#include <inttypes.h>
#include <string.h>

unsigned below(struct generator *g, unsigned bound)
{
    return (unsigned)ibway_random_below(&g->random, bound);
}

bool one_in(struct generator *g, unsigned n)
{
    return below(g, n) == 0;
}

/* Appends one of the alternatives in "a|b|c". */
static void pick(struct generator *g, const char *alternatives)
{
    g_auto(GStrv) words = g_strsplit(alternatives, "|", -1);

    g_string_append(g->text, words[below(g, g_strv_length(words))]);
}

void write_pattern(struct generator *g, const char *pattern)
{
    for (const char *at = pattern; *at; at++) {
        if (*at == '{') {
            g_autofree char *alternatives = g_strndup(at + 1, strcspn(at + 1, "}"));

            pick(g, alternatives);
            at += strlen(alternatives) + 1;
        } else if (*at == '$' && *++at == 'n') {
            g_string_append_printf(g->text, "%u", g->small);
        } else if (at > pattern && at[-1] == '$') {
            g_string_append_printf(g->text, "node%u", *at == 'h' ? g->host : g->other);
        } else {
            g_string_append_c(g->text, *at);
        }
    }
}

/* Most of what happens is among the first few hosts, or it would seldom collide. */
void draw_subjects(struct generator *g)
{
    unsigned among = one_in(g, 3) ? g->hosts : MIN(g->hosts, 3);

    g->host = 1 + below(g, among);
    g->other = 1 + (g->host + below(g, among - 1)) % among;
    g->small = 1 + below(g, 4);
}

void header_line(struct generator *g, const char *pattern)
{
    draw_subjects(g);
    write_pattern(g, pattern);
    g_string_append_c(g->text, '\n');
}

void begin_line(struct generator *g)
{
    g_string_append_printf(g->text, "%" PRIu64 "us ", g->now_ns / IBWAY_US);
}

void timed_line(struct generator *g, const char *pattern)
{
    begin_line(g);
    write_pattern(g, pattern);
    g_string_append_c(g->text, '\n');
}

void labelled_line(struct generator *g, const char *pattern)
{
    begin_line(g);
    write_pattern(g, pattern);
    g_string_append_printf(g->text, " as r%u\n", ++g->labels);
}
