/* Lines, words, numbers and problems, for every reader of a user's file. */
#include <glib.h>
#include <ibway/text.h>
#include <string.h>

enum { KEPT_AT_EACH_END = 200, MAX_COMPARED = 64 };

/* A message quotes the user's file, which may hold anything, and goes to a terminal or a log. */
static char *printable(const char *text)
{
    const char *end = text + strlen(text);
    GString *out = g_string_new(NULL);

    for (const char *at = text; at < end;) {
        gunichar character = g_utf8_get_char_validated(at, -1);

        if (at - text > KEPT_AT_EACH_END && end - at > KEPT_AT_EACH_END) {
            g_string_append(out, "...");
            at = end - KEPT_AT_EACH_END;
        } else if (g_unichar_validate(character) && g_unichar_isprint(character)) {
            g_string_append_unichar(out, character);
            at = g_utf8_next_char(at);
        } else {
            g_string_append_printf(out, "\\x%02x", (unsigned char)*at++);
        }
    }
    return g_string_free(out, FALSE);
}

void ibway_problems_add(struct ibway_problems *problems, unsigned line,
                        enum ibway_severity severity, const char *format, ...)
{
    if (severity == IBWAY_PROBLEM_ERROR)
        problems->errors++;
    else
        problems->warnings++;
    if (problems->count == IBWAY_MAX_PROBLEMS)
        return;

    va_list arguments;

    va_start(arguments, format);
    char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    problems->items = g_renew(struct ibway_problem, problems->items, problems->count + 1);
    problems->items[problems->count++] = (struct ibway_problem){line, severity, printable(message)};
    g_free(message);
}

void ibway_problems_clear(struct ibway_problems *problems)
{
    for (size_t i = 0; i < problems->count; i++)
        g_free(problems->items[i].message);
    g_free(problems->items);
    *problems = (struct ibway_problems){0};
}

/* NULL if it is not UTF-16 after all, which leaves its NUL bytes to be reported. */
static char *from_utf16(const uint8_t *bytes, size_t size, size_t *converted_size)
{
    size_t low = bytes[0] == 0xff ? 0 : 1, count = size / 2;
    gunichar2 *units = g_new(gunichar2, count);
    glong read = 0, written = 0;

    for (size_t i = 0; i < count; i++)
        units[i] = (gunichar2)(bytes[2 * i + low] | bytes[2 * i + 1 - low] << 8);

    char *text = g_utf16_to_utf8(units, (glong)count, &read, &written, NULL);

    g_free(units);
    if (!text || (size_t)read != count) {
        g_free(text);
        return NULL;
    }
    *converted_size = (size_t)written;
    return text;
}

void ibway_lines_open(struct ibway_lines *lines, const char *text, size_t size)
{
    *lines = (struct ibway_lines){0};
    if (!size)
        return;
    if (size >= 2 && (memcmp(text, "\xff\xfe", 2) == 0 || memcmp(text, "\xfe\xff", 2) == 0))
        lines->converted = from_utf16((const uint8_t *)text, size, &size);
    lines->at = lines->converted ? lines->converted : text;
    lines->end = lines->at + size;
}

static void copy_line(struct ibway_lines *lines, const char *from, const char *to)
{
    if ((size_t)(to - from) >= lines->capacity) {
        lines->capacity = (size_t)(to - from) * 2 + 128;
        lines->line = g_realloc(lines->line, lines->capacity);
    }

    char *out = lines->line;

    /* Not only on the first line: files get joined. */
    if (to - from >= 3 && memcmp(from, "\xef\xbb\xbf", 3) == 0)
        from += 3;
    while (from < to) {
        bool no_break_space = from[0] == '\xc2' && to - from >= 2 && from[1] == '\xa0';

        *out++ = (char)(no_break_space ? ' ' : *from);
        from += no_break_space ? 2 : 1;
    }
    *out = '\0';
}

char *ibway_lines_next(struct ibway_lines *lines, struct ibway_problems *problems)
{
    if (lines->at == lines->end)
        return NULL;

    const char *start = lines->at, *stop = start;
    const char *limit = start + MIN((size_t)(lines->end - start), IBWAY_MAX_LINE + 1);

    lines->number++;
    while (stop < limit && *stop != '\n' && *stop != '\r' && *stop != '\0')
        stop++;

    lines->at = lines->end;
    if ((size_t)(stop - start) > IBWAY_MAX_LINE) {
        ibway_problems_add(problems, lines->number, IBWAY_PROBLEM_ERROR,
                           "the line is longer than the limit of %zu bytes", IBWAY_MAX_LINE);
        return NULL;
    }
    if (stop < lines->end && *stop == '\0') {
        ibway_problems_add(problems, lines->number, IBWAY_PROBLEM_ERROR,
                           "a NUL byte: this is not a text file");
        return NULL;
    }
    copy_line(lines, start, stop);

    /* Terminal logs end lines with CR CR LF. */
    const char *next = stop;

    while (next < lines->end && next - stop < 2 && *next == '\r')
        next++;
    if (next < lines->end && *next == '\n')
        lines->at = next + 1;
    else if (stop < lines->end)
        lines->at = stop + 1;
    return lines->line;
}

void ibway_lines_close(struct ibway_lines *lines)
{
    g_free(lines->converted);
    g_free(lines->line);
    *lines = (struct ibway_lines){0};
}

size_t ibway_split_words(char *line, char **words, size_t capacity)
{
    size_t count = 0;

    for (char ended_by = ' '; ended_by && ended_by != '#'; count++) {
        line += strspn(line, " \t\f\v");
        if (*line == '\0' || *line == '#')
            break;

        char *closing_quote = *line == '"' ? strchr(line + 1, '"') : NULL;
        char *end = closing_quote ? closing_quote : line + strcspn(line, " \t\f\v#");

        if (count < capacity)
            words[count] = closing_quote ? line + 1 : line;
        ended_by = *end;
        *end = '\0';
        line = end + 1;
    }
    return count;
}

static bool parse_digits(const char *word, unsigned base, uint64_t max, uint64_t *value)
{
    uint64_t sum = 0;

    if (word[0] == '0' && (word[1] == 'x' || word[1] == 'X')) {
        word += 2;
        base = 16;
    }
    if (!*word)
        return false;
    for (; *word; word++) {
        unsigned digit = (unsigned)g_ascii_xdigit_value(*word);

        if (digit >= base || digit > max || sum > (max - digit) / base)
            return false;
        sum = sum * base + digit;
    }
    *value = sum;
    return true;
}

bool ibway_parse_number(const char *word, uint64_t max, uint64_t *value)
{
    return parse_digits(word, 10, max, value);
}

bool ibway_parse_hex(const char *word, uint64_t max, uint64_t *value)
{
    return parse_digits(word, 16, max, value);
}

/* Edits between two words, where swapping two neighbours is one. */
static unsigned edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    unsigned cost[MAX_COMPARED + 1][MAX_COMPARED + 1] = {0};

    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            if (!i || !j) {
                cost[i][j] = (unsigned)(i + j);
                continue;
            }

            bool differ = g_ascii_tolower(a[i - 1]) != g_ascii_tolower(b[j - 1]);
            unsigned best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;

            best = MIN(best, cost[i - 1][j - 1] + differ);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[a_length][b_length];
}

void ibway_nearest_offer(struct ibway_nearest *nearest, const char *candidate)
{
    size_t word_length = strlen(nearest->word), length = strlen(candidate);

    if (word_length > MAX_COMPARED || length > MAX_COMPARED)
        return;

    unsigned distance = edit_distance(nearest->word, word_length, candidate, length);

    if (distance <= (MAX(word_length, length) + 2) / 3 &&
        (!nearest->best || distance < nearest->distance)) {
        nearest->best = candidate;
        nearest->distance = distance;
    }
}

const char *ibway_nearest_hint(struct ibway_nearest *nearest)
{
    if (!nearest->best)
        return "";
    g_snprintf(nearest->hint, sizeof(nearest->hint), "; did you mean '%s'?", nearest->best);
    return nearest->hint;
}
