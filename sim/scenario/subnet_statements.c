/* The `fabric` lines, each of which is a subnet, and what lets other lines name one. */
#include "sim/scenario/grammar.h"

#include <string.h>

#define MAX_HOST_PORTS 16
#define SUBNET_KEY "subnet="

bool read_prefix(struct parser *parser, const char *word, uint64_t *prefix)
{
    /* A prefix that starts with 0xff would make every GID a multicast one. */
    if (ibway_parse_hex(word, UINT64_C(0xfeffffffffffffff), prefix) && *prefix >> 48)
        return true;
    return parse_fail(
        parser, "'%.80s' is not a subnet prefix of 16 digits, such as 0xfec0000000000001", word);
}

char *path_of_file(struct parser *parser, const char *word, const char *what)
{
    if (*parser->words && !strchr(*parser->words, '=')) {
        parse_fail(parser, "unexpected '%.80s'; put double quotes round a path with spaces",
                   *parser->words);
        return NULL;
    }
    if (!parser->scenario->name) {
        parse_fail(parser, "only a scenario that is a file can name another");
        return NULL;
    }

    g_autofree char *path = scenario_path(parser->scenario, word);

    if (g_file_test(path, G_FILE_TEST_EXISTS))
        return g_steal_pointer(&path);
    parse_fail(parser, "there is no %s file %s", what, path);
    return NULL;
}

/* The count of subnets if there is none of that name. */
static uint32_t find_subnet(const struct topology *topology, const char *name,
                            struct ibway_nearest *nearest)
{
    uint32_t index = 0;

    for (; index < topology->subnet_count && !word_is(topology->subnets[index].name, name); index++)
        if (nearest && topology->subnets[index].name)
            ibway_nearest_offer(nearest, topology->subnets[index].name);
    return index;
}

bool take_subnets(struct parser *parser, struct statement *statement)
{
    statement->subnets = UINT32_MAX;
    if (!*parser->words || g_ascii_strncasecmp(*parser->words, SUBNET_KEY, strlen(SUBNET_KEY)) != 0)
        return true;

    struct ibway_nearest nearest = {.word = *parser->words++ + strlen(SUBNET_KEY)};
    uint32_t index = find_subnet(parser->topology, nearest.word, &nearest);

    statement->subnets = 1U << index;
    return index < parser->topology->subnet_count ||
           parse_fail(parser, "no fabric line has subnet=%.80s%s", nearest.word,
                      ibway_nearest_hint(&nearest));
}

struct fabric_subnet *next_subnet(const struct fabric *fabric, const struct statement *statement,
                                  const struct fabric_subnet *previous)
{
    uint32_t index = previous ? previous->index + 1 : 0;

    while (fabric_subnet(fabric, index) && !(statement->subnets >> index & 1))
        index++;
    return fabric_subnet(fabric, index);
}

enum { NAME, PREFIX, MTU, HOSTS, PORTS, SPEED, LMC, RADIX };

#define SUBNET_SETTINGS \
    [NAME] = {"subnet", SETTING_TEXT}, [PREFIX] = {"prefix", SETTING_TEXT}, \
    [MTU] = {"mtu", SETTING_NUMBER, 256, 4096}

/* The prefix's value is filled in. */
static bool check_subnet(struct parser *parser, struct setting *settings)
{
    const struct topology *earlier = parser->scenario->topology;
    const char *name = settings[NAME].text;

    if (earlier && (!name || !earlier->subnets[0].name))
        return parse_fail(parser,
                          "the fabric was already given on line %u; for several subnets, "
                          "give each line a subnet=NAME",
                          parser->fabric_line);
    if (name && !*name)
        return parse_fail(parser, "subnet= needs a name");
    if (earlier && find_subnet(earlier, name, NULL) < earlier->subnet_count)
        return parse_fail(parser, "there is already a subnet called '%.80s'", name);
    if (earlier && earlier->subnet_count == TOPOLOGY_MAX_SUBNETS)
        return parse_fail(parser, "there are more than the limit of %d subnets",
                          TOPOLOGY_MAX_SUBNETS);
    if (settings[MTU].text && !ibway_mtu_code((unsigned)settings[MTU].value))
        return parse_fail(parser, "an MTU is 256, 512, 1024, 2048 or 4096");
    return !settings[PREFIX].text ||
           read_prefix(parser, settings[PREFIX].text, &settings[PREFIX].value);
}

/* Takes the topology, which is NULL after an error. */
static bool add_subnet(struct parser *parser, struct topology *topology,
                       const struct setting *settings)
{
    struct scenario *scenario = parser->scenario;

    if (!topology)
        return false;
    topology->subnets[0].name = g_strdup(settings[NAME].text);
    topology->subnets[0].prefix = settings[PREFIX].value;
    if (settings[MTU].text)
        topology->subnets[0].mtu_code = ibway_mtu_code((unsigned)settings[MTU].value);
    if (scenario->topology)
        return topology_add_subnet(scenario->topology, topology, parser->statement->line,
                                   parser->problems);
    scenario->topology = topology;
    return true;
}

/* The file of --fabric stands in for the first subnet's cabling. */
static bool add_file(struct parser *parser, const char *path, const struct setting *settings)
{
    struct topology *topology =
        parser->file_error ? NULL : topology_load(path, &parser->file_error);

    return topology ? add_subnet(parser, topology, settings)
                    : parse_fail(parser, "the topology cannot be read");
}

static bool is_replaced(const struct parser *parser)
{
    return parser->fabric_file && !parser->scenario->topology;
}

static bool parse_fat_tree(struct parser *parser, struct statement *statement)
{
    struct setting settings[] = {
        SUBNET_SETTINGS,
        [HOSTS] = {"hosts", SETTING_NUMBER, 1, UINT32_MAX, .required = true},
        [PORTS] = {"ports", SETTING_NUMBER, 1, MAX_HOST_PORTS, .value = 1},
        [SPEED] = {"speed", SETTING_TEXT},
        [LMC] = {"lmc", SETTING_NUMBER, 0, TOPOLOGY_MAX_LMC},
        [RADIX] = {"radix", SETTING_NUMBER, 4, 254},
    };
    struct fat_tree shape;

    if (!take_settings(parser, settings, G_N_ELEMENTS(settings)) ||
        !check_subnet(parser, settings) ||
        !read_speed(parser, settings[SPEED].text ? settings[SPEED].text : "HDR", &shape.speed))
        return false;
    if (is_replaced(parser))
        return add_file(parser, parser->fabric_file, settings);
    shape.hosts = (uint32_t)settings[HOSTS].value;
    shape.ports = (uint8_t)settings[PORTS].value;
    shape.radix = (uint8_t)settings[RADIX].value;
    shape.lmc = (uint8_t)settings[LMC].value;
    return add_subnet(parser, topology_fat_tree(&shape, statement->line, parser->problems),
                      settings);
}

static bool parse_fabric_file(struct parser *parser, G_GNUC_UNUSED struct statement *statement)
{
    struct setting settings[] = {SUBNET_SETTINGS};
    const char *word = take_word(parser, "the file's name");
    g_autofree char *path = !word                 ? NULL
                            : is_replaced(parser) ? g_strdup(parser->fabric_file)
                                                  : path_of_file(parser, word, "topology");

    return path && take_settings(parser, settings, G_N_ELEMENTS(settings)) &&
           check_subnet(parser, settings) && add_file(parser, path, settings);
}

#define SUBNET_ARGUMENTS "[subnet=NAME] [prefix=0xHEX] [mtu=BYTES]"

const struct statement_form subnet_statements[] = {
    {SUBJECT_NONE, "fabric fat-tree", "hosts=N [ports=1] [speed=HDR] [lmc=0] " SUBNET_ARGUMENTS,
     STATEMENT_HEADER, parse_fat_tree},
    {SUBJECT_NONE, "fabric file", "PATH " SUBNET_ARGUMENTS, STATEMENT_HEADER, parse_fabric_file},
    {0},
};
