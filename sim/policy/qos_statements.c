/* Cuts a qos-policy.conf into statements. */
#include "sim/policy/qos_statements.h"

#include "sim/input.h"

#include <string.h>

#define SPACES " \t"
#define WORD_ENDS " \t:,#"

struct scanner {
    const char *(*keyword_at)(size_t index);
    struct ibway_problems *problems;
    GArray *statements;
    unsigned line;
    bool follows_name; /* a keyword that takes names has come on this line */
    bool has_comment;  /* on this line */
};

/* The length of the text that spells the keyword, or 0. */
static size_t match(const char *text, const char *keyword)
{
    const char *at = text;

    for (; *keyword; keyword++) {
        if (*keyword == ',' || *keyword == ':')
            at += strspn(at, SPACES);
        if ((g_ascii_isupper(*keyword) ? g_ascii_toupper(*at) : *at) != *keyword)
            return 0;
        at++;
        if (*keyword == ',')
            at += strspn(at, SPACES);
    }
    return (size_t)(at - text);
}

static size_t match_longest(const struct scanner *scanner, const char *text, size_t *keyword)
{
    size_t longest = 0;
    const char *candidate;

    for (size_t i = 0; g_ascii_isalpha(*text) && (candidate = scanner->keyword_at(i)); i++) {
        size_t length = match(text, candidate);

        if (length > longest) {
            longest = length;
            *keyword = i;
        }
    }
    return longest;
}

static struct qos_statement *last_of(const struct scanner *scanner)
{
    GArray *statements = scanner->statements;

    return statements->len ? &g_array_index(statements, struct qos_statement, statements->len - 1)
                           : NULL;
}

static bool is_description(const struct scanner *scanner, const struct qos_statement *statement)
{
    return strcmp(scanner->keyword_at(statement->keyword), "use:") == 0;
}

/* Whether a line that starts with no keyword can go on with the statement above. */
static bool continues(const struct scanner *scanner, const char *line)
{
    const struct qos_statement *last = last_of(scanner);

    if (!last)
        return false;
    if (is_description(scanner, last))
        return strchr("#", line[strcspn(line, "0123456789:,*-#")]);

    size_t length = last->value->len;

    while (length && g_ascii_isspace(last->value->str[length - 1]))
        length--;
    if (!length)
        return strpbrk(scanner->keyword_at(last->keyword), ":,");
    return strchr(",-:", last->value->str[length - 1]) || strchr(",-:", *line);
}

static bool refuse_unknown(const struct scanner *scanner, const char *line)
{
    size_t length = strcspn(line, ":#0123456789");
    g_autofree char *word = g_strchomp(g_strndup(line, MAX(length, strcspn(line, WORD_ENDS))));
    struct ibway_nearest nearest = {.word = word};
    g_autoptr(GStringChunk) spellings = g_string_chunk_new(1024);
    const char *keyword;

    for (size_t i = 0; (keyword = scanner->keyword_at(i)); i++) {
        g_autofree char *lower = g_ascii_strdown(keyword, -1);

        ibway_nearest_offer(&nearest, g_string_chunk_insert(spellings, lower));
    }
    ibway_problems_add(scanner->problems, scanner->line, IBWAY_PROBLEM_ERROR,
                       "'%.60s' is no keyword of OpenSM's QoS policy%s", word,
                       ibway_nearest_hint(&nearest));
    return false;
}

static bool refuse(const struct scanner *scanner, const char *cause)
{
    ibway_problems_add(scanner->problems, scanner->line, IBWAY_PROBLEM_ERROR, "%s", cause);
    return false;
}

static bool takes_names(const char *keyword)
{
    static const char *const keywords[] = {
        "name:",        "port-name:",      "partition:", "source:",
        "destination:", "group:",          "across:",    "across-from:",
        "across-to:",   "qos-level-name:", NULL};

    return g_strv_contains(keywords, keyword);
}

/*
 * OpenSM's lexer takes digits and signs for text from a keyword that takes names to the end of its
 * line, and nowhere else. It knows the types of node only on their keyword's line.
 */
static bool check_place(const struct scanner *scanner, char letter)
{
    const struct qos_statement *last = last_of(scanner);
    const char *keyword = scanner->keyword_at(last->keyword);
    bool is_misread =
        strcmp(keyword, "node-type:") == 0
            ? g_ascii_isalpha(letter) && last->line != scanner->line
            : strchr("0123456789-:*", letter) && takes_names(keyword) != scanner->follows_name;

    return !is_misread ||
           refuse(scanner, last->line == scanner->line
                               ? "OpenSM reads no number after a name: start a new line"
                               : "OpenSM reads this value only on its keyword's line");
}

static bool scan_line(struct scanner *scanner, const char *at)
{
    struct qos_statement next = {.line = scanner->line};

    scanner->follows_name = false;
    at += strspn(at, SPACES);
    if (*at && *at != '#' && !match_longest(scanner, at, &next.keyword) && !continues(scanner, at))
        return refuse_unknown(scanner, at);
    while (*at && *at != '#') {
        size_t length = match_longest(scanner, at, &next.keyword);

        if (length) {
            next.value = g_string_new(NULL);
            g_array_append_val(scanner->statements, next);
            at += length;
            scanner->follows_name |= takes_names(scanner->keyword_at(next.keyword));
            if (is_description(scanner, &next))
                break;
            continue;
        }
        if (!is_description(scanner, last_of(scanner)) && !check_place(scanner, *at))
            return false;

        const char *closing = *at == '"' ? strchr(at + 1, '"') : NULL;

        if (*at == '"' && !closing)
            return refuse(scanner, "a double quote is not closed");
        /* A number is taken whole, so that no keyword is found in its hexadecimal digits. */
        length = closing                ? (size_t)(closing - at) + 1
                 : g_ascii_isdigit(*at) ? strspn(at, "0123456789abcdefxABCDEFX")
                                        : 1;
        g_string_append_len(last_of(scanner)->value, at, (gssize)length);
        at += length;
    }
    scanner->has_comment = *at == '#';
    if (last_of(scanner))
        g_string_append_c(last_of(scanner)->value, ' ');
    return true;
}

static void clear_statement(void *data)
{
    g_string_free(((struct qos_statement *)data)->value, TRUE);
}

GArray *qos_statements_read(const char *text, size_t size, const char *(*keyword_at)(size_t index),
                            struct ibway_problems *problems)
{
    struct scanner scanner = {keyword_at, problems,
                              g_array_new(false, false, sizeof(struct qos_statement))};
    struct ibway_lines lines;
    bool ok = true;

    g_array_set_clear_func(scanner.statements, clear_statement);
    ibway_lines_open(&lines, text, size);
    for (char *line; ok && (line = ibway_lines_next(&lines, problems));) {
        scanner.line = lines.number;
        ok = scan_line(&scanner, line);
    }
    if (ok && scanner.has_comment && scanner.statements->len && !input_ends_line(text, size))
        ibway_problems_add(problems, scanner.line, IBWAY_PROBLEM_WARNING,
                           "OpenSM refuses a comment with no line end; add one before you install "
                           "this file");
    if (!ok || lines.failed)
        g_clear_pointer(&scanner.statements, g_array_unref);
    ibway_lines_close(&lines);
    return scanner.statements;
}

char **qos_names_of(const char *value)
{
    GPtrArray *names = g_ptr_array_new();
    GString *name = g_string_new(NULL);
    bool quoted = false;

    for (const char *at = value;; at++) {
        if (!*at || (*at == ',' && !quoted)) {
            g_ptr_array_add(names, g_strstrip(g_strdup(name->str)));
            g_string_truncate(name, 0);
        } else if (*at == '"') {
            quoted = !quoted;
        } else if (quoted || !g_ascii_isspace(*at)) {
            g_string_append_c(name, *at);
        }
        if (!*at)
            break;
    }
    g_string_free(name, TRUE);
    g_ptr_array_add(names, NULL);
    return (char **)g_ptr_array_free(names, FALSE);
}
