/* Finds the form that a line's words have, reads one statement, and applies it to a fabric. */
#include "sim/input.h"
#include "sim/scenario/grammar.h"

#include <string.h>

static const struct statement_form *const header_tables[] = {
    subnet_statements, policy_statements, header_statements, site_header_statements, NULL};
static const struct statement_form *const timed_tables[] = {
    fabric_statements, site_statements,       cable_statements,
    daemon_statements, connection_statements, NULL};

/* How many words the verb takes up, or 0 if they are not its. */
static size_t match_verb(const char *verb, char **words)
{
    size_t first = strcspn(verb, " ");

    if (!words[0] || strlen(words[0]) != first || g_ascii_strncasecmp(words[0], verb, first) != 0)
        return 0;
    if (!verb[first])
        return 1;
    return word_is(words[1], verb + first + 1) ? 2 : 0;
}

static const struct statement_form *find_form(const struct statement_form *const *tables,
                                              char **words, bool with_subject)
{
    const struct statement_form *best = NULL;
    size_t longest = 0;

    for (; *tables; tables++) {
        for (const struct statement_form *form = *tables; form->verb; form++) {
            size_t length = (form->subject != SUBJECT_NONE) == with_subject
                                ? match_verb(form->verb, words + with_subject)
                                : 0;

            if (length > longest) {
                best = form;
                longest = length;
            }
        }
    }
    return best;
}

/* The first words of verbs; or, if `first` is not NULL, the words that can follow it. */
static char **verb_words(const struct statement_form *const *tables, bool with_subject,
                         const char *first)
{
    GPtrArray *found = g_ptr_array_new();

    for (; *tables; tables++) {
        for (const struct statement_form *form = *tables; form->verb; form++) {
            g_auto(GStrv) parts = g_strsplit(form->verb, " ", 2);
            const char *word = !first ? parts[0] : word_is(first, parts[0]) ? parts[1] : NULL;

            if (word && (form->subject != SUBJECT_NONE) == with_subject &&
                !g_ptr_array_find_with_equal_func(found, word, g_str_equal, NULL))
                g_ptr_array_add(found, g_strdup(word));
        }
    }
    g_ptr_array_add(found, NULL);
    return (char **)g_ptr_array_free(found, false);
}

static bool names_hosts(const struct parser *parser, const char *word)
{
    return word_is(word, "all") || strpbrk(word, "[,@") ||
           (parser->topology && topology_find_host(parser->topology, word));
}

static bool complain_of_verb(struct parser *parser, bool in_header)
{
    const struct statement_form *const *tables = in_header ? header_tables : timed_tables;
    const struct statement_form *const *others = in_header ? timed_tables : header_tables;
    char **words = parser->words;
    g_auto(GStrv) after_hosts = verb_words(tables, true, words[1] ? words[1] : "");
    bool with_subject = !in_header && (names_hosts(parser, words[0]) || *after_hosts);
    const char *first = words[with_subject];
    g_auto(GStrv) seconds = verb_words(tables, with_subject, first ? first : "");
    g_auto(GStrv) firsts = verb_words(tables, with_subject, NULL);
    g_autofree char *what = *seconds ? g_strdup_printf("a word that follows '%s'", first) : NULL;
    unsigned unused;

    if (!with_subject && !in_header && !*seconds) {
        char *shifted[] = {words[0], words[0], words[1], NULL};

        if (find_form(tables, shifted, true))
            return parse_fail(parser, "'%s' needs hosts before it", words[0]);
    }
    if (find_form(others, words, false) || find_form(others, words, true))
        return parse_fail(parser, in_header ? "this statement needs a time before it, such as 0s"
                                            : "this is a header line: it takes no time, and goes "
                                              "before the timed lines");
    parser->words += with_subject + (*seconds != NULL);
    if (!*parser->words) {
        g_autofree char *all = g_strjoinv(", ", *seconds ? seconds : firsts);

        return parse_fail(parser, "'%.80s' must be followed by one of: %s", parser->words[-1], all);
    }
    take_choice(parser,
                what        ? what
                : in_header ? "a header line"
                            : "a statement",
                (const char *const *)(*seconds ? seconds : firsts), &unused);
    return false;
}

static const struct statement_form *choose_form(const struct parser *parser, bool in_header)
{
    const struct statement_form *const *tables = in_header ? header_tables : timed_tables;
    const struct statement_form *alone = find_form(tables, parser->words, false);
    const struct statement_form *of_hosts = find_form(tables, parser->words, true);

    /* A host may be called "sa", and a label "lid". */
    return alone && !(of_hosts && names_hosts(parser, parser->words[0])) ? alone : of_hosts;
}

bool statement_read(struct parser *parser, bool in_header)
{
    struct statement *statement = parser->statement;

    if (!*parser->words)
        return parse_fail(parser, "the statement is missing");

    const struct statement_form *form = choose_form(parser, in_header);

    if (!form)
        return complain_of_verb(parser, in_header);
    statement->form = form;
    statement->type = form->type;
    statement->text = g_strjoinv(" ", parser->words);
    if ((form->subject == SUBJECT_HOSTS && !take_hosts(parser, &statement->hosts)) ||
        (form->subject == SUBJECT_HOST && !take_one_host(parser, &statement->hosts)))
        return false;
    parser->words += match_verb(form->verb, parser->words);
    if (form->parse && !form->parse(parser, statement))
        return false;
    if (!*parser->words)
        return true;

    g_autofree char *complaint = g_strdup_printf("unexpected '%.80s'", *parser->words);

    return parse_misused(parser, complaint);
}

bool statement_split(struct parser *parser, char *line, char *words[STATEMENT_MAX_WORDS + 1])
{
    size_t count = ibway_split_words(line, words, STATEMENT_MAX_WORDS);

    words[MIN(count, STATEMENT_MAX_WORDS)] = NULL;
    parser->words = words;
    return count <= STATEMENT_MAX_WORDS ||
           parse_fail(parser, "no statement has more than %d words", STATEMENT_MAX_WORDS);
}

void statement_clear(struct statement *statement)
{
    g_free(statement->text);
    g_free(statement->extra);
    host_set_clear(&statement->hosts);
    host_set_clear(&statement->targets.hosts);
}

struct statement *statement_parse(const struct fabric *fabric, const char *text, GError **error)
{
    g_autofree char *line = g_strdelimit(g_strdup(text), "\r\n", ' ');
    char *words[STATEMENT_MAX_WORDS + 1];
    struct ibway_problems problems = {0};
    struct parser parser = {
        .topology = fabric_topology(fabric),
        .statement = g_new0(struct statement, 1),
        .problems = &problems,
    };

    parser.statement->line = 1;
    if (!statement_split(&parser, line, words) || !statement_read(&parser, false)) {
        input_fail(error, "%s", problems.items[0].message);
        g_clear_pointer(&parser.statement, statement_free);
    }
    ibway_problems_clear(&problems);
    return parser.statement;
}

void statement_free(struct statement *statement)
{
    if (statement)
        statement_clear(statement);
    g_free(statement);
}

bool scenario_apply(struct fabric *fabric, const struct statement *statement, GError **error)
{
    const struct statement_form *form = statement->form;

    if (!form->apply)
        return true;
    if (form->subject == SUBJECT_NONE)
        return form->apply(fabric, NULL, statement, error);
    for (uint32_t i = 0; i < statement->hosts.count; i++)
        if (!form->apply(fabric, fabric_host(fabric, host_set_at(&statement->hosts, i)), statement,
                         error))
            return false;
    return true;
}
