/* Takes fields off the front of a line. */
#include "sim/topology/scan.h"

#include <glib.h>
#include <ibway/types.h>
#include <string.h>

void skip_spaces(char **at)
{
    *at += strspn(*at, " \t");
}

bool scan_text(char **at, const char *text)
{
    skip_spaces(at);
    if (g_ascii_strncasecmp(*at, text, strlen(text)) != 0)
        return false;
    *at += strlen(text);
    return true;
}

bool scan_keyword(char **at, const char *keyword)
{
    char *after = *at;

    if (!scan_text(&after, keyword) || g_ascii_isalpha(*after))
        return false;
    *at = after;
    return true;
}

bool scan_number(char **at, unsigned base, uint64_t *value)
{
    skip_spaces(at);
    if (base == 16 ? !g_ascii_isxdigit(**at) : !g_ascii_isdigit(**at))
        return false;
    *value = g_ascii_strtoull(*at, at, base);
    return true;
}

char *scan_quoted(char **at)
{
    char *start = *at;
    char *end = scan_text(&start, "\"") ? strchr(start, '"') : NULL;

    if (!end)
        return NULL;
    *end = '\0';
    *at = end + 1;
    return start;
}

char *scan_description(char **at)
{
    char *start = *at;

    if (!scan_text(&start, "\""))
        return NULL;
    for (char *end = strchr(start, '"'); end; end = strchr(end + 1, '"')) {
        if (strchr(" \t#", end[1])) {
            *end = '\0';
            *at = end + 1;
            return start;
        }
    }
    return NULL;
}

uint16_t lid_or_none(uint64_t lid)
{
    return lid <= IBWAY_MAX_UNICAST_LID ? (uint16_t)lid : 0;
}
