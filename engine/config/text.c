/* Lines, words, numbers and problems, for every reader of a user's file. */
#include <glib.h>
#include <ibway/text.h>
#include <string.h>

enum { KEPT_AT_EACH_END = 200, MAX_COMPARED = 64, LONGEST_UTF16_CHARACTER = 4 };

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

/* Converts the bytes past `decoded`, but for a character that the piece cuts in two. */
static void convert_utf16(struct ibway_lines *lines)
{
    GString *text = lines->text;
    char *from = text->str + lines->decoded;
    gsize left = text->len - lines->decoded, room = 2 * left;
    char *converted = g_malloc(room + 1);
    char *to = converted;
    GIConv converter = g_iconv_open("UTF-8", lines->charset);

    if (converter != (GIConv)-1) {
        g_iconv(converter, &from, &left, &to, &room);
        g_iconv_close(converter);
    }
    g_string_erase(text, (gssize)lines->decoded, from - (text->str + lines->decoded));
    g_string_insert_len(text, (gssize)lines->decoded, converted, to - converted);
    lines->decoded += (size_t)(to - converted);
    lines->malformed = left >= LONGEST_UTF16_CHARACTER;
    g_free(converted);
}

void ibway_lines_feed(struct ibway_lines *lines, const char *bytes, size_t size, bool last)
{
    GString *text = lines->text ? lines->text : g_string_new(NULL);

    lines->text = text;
    if (lines->failed)
        return;
    g_string_erase(text, 0, (gssize)lines->at);
    g_string_append_len(text, bytes, (gssize)size);
    lines->decoded -= lines->at;
    lines->at = 0;
    lines->complete = last;

    if (!lines->charset && (text->len >= 2 || last))
        lines->charset = g_str_has_prefix(text->str, "\xff\xfe")   ? "UTF-16LE"
                         : g_str_has_prefix(text->str, "\xfe\xff") ? "UTF-16BE"
                                                                   : "";
    if (lines->charset && *lines->charset)
        convert_utf16(lines);
    else if (lines->charset)
        lines->decoded = text->len;
}

void ibway_lines_open(struct ibway_lines *lines, const char *text, size_t size)
{
    *lines = (struct ibway_lines){0};
    ibway_lines_feed(lines, text, size, true);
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
    const GString *text = lines->text;

    if (!text || lines->failed)
        return NULL;

    const char *start = text->str + lines->at, *end = text->str + lines->decoded;
    const char *stop = start + MIN(strcspn(start, "\r\n"), (size_t)(end - start));
    const char *fault = NULL, *nul = stop < end && *stop == '\0' ? stop : NULL;

    while (nul && lines->passes_nuls && stop < end && *stop != '\r' && *stop != '\n')
        stop++;
    if ((size_t)(stop - start) > IBWAY_MAX_LINE)
        fault = "the line is longer than the limit of 1048576 bytes";
    else if (nul && !lines->passes_nuls)
        fault = "a NUL byte: this is not a text file";
    else if (stop == end && lines->malformed)
        fault = "the file is marked as UTF-16, but this line is not valid UTF-16";
    if (fault) {
        ibway_problems_add(problems, ++lines->number, IBWAY_PROBLEM_ERROR, "%s", fault);
        lines->failed = true;
        return NULL;
    }

    /* Terminal logs end lines with CR CR LF. */
    const char *next = stop;

    while (next < end && next - stop < 2 && *next == '\r')
        next++;
    if (start == end || (next == end && !lines->complete && !lines->malformed))
        return NULL;
    next = next < end && *next == '\n' ? next + 1 : stop + (stop < end);
    lines->at = (size_t)(next - text->str);
    lines->number++;
    if (nul) {
        ibway_problems_add(problems, lines->number, IBWAY_PROBLEM_ERROR,
                           "a NUL byte, which ends the line: is the file damaged, or in UTF-16?");
        problems->skippable++;
    }
    copy_line(lines, start, nul ? nul : stop);
    return lines->line;
}

void ibway_lines_close(struct ibway_lines *lines)
{
    if (lines->text)
        g_string_free(lines->text, TRUE);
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
    bool prefixed = g_ascii_strncasecmp(word, "0x", 2) == 0;

    return g_ascii_string_to_unsigned(prefixed ? word + 2 : word, prefixed ? 16 : base, 0, max,
                                      value, NULL);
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
