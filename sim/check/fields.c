/* Compares an answer, field by field, with what the SA would tell a host that has no daemon. */
#include "sim/check/fields.h"

/* Whether an option is set, or was while the lookup waited. None applies to `query-sa`. */
static bool applies(const struct served *served, bool now, const struct mark *until)
{
    return !served->direct && (now || marked_since(until, served->request->issued_ns, 0));
}

static bool may_use_group(const struct served *served)
{
    return applies(served, served->daemon->options.route_prot == IBWAY_ROUTE_ACM,
                   &served->daemon->used_groups);
}

static bool may_ignore_service(const struct served *served)
{
    const struct ibway_resolver_options *options = &served->daemon->options;
    uint64_t id = served->statement->resolve.service_id;
    bool left_out = id && !options->qos_service_ids.automatic;

    for (uint32_t i = 0; i < options->qos_service_ids.count; i++)
        left_out &= id < options->qos_service_ids.ranges[i].low ||
                    id > options->qos_service_ids.ranges[i].high;
    return applies(served, left_out, &served->daemon->narrowed_qos);
}

static struct path_question question_of(const struct served *served)
{
    return (struct path_question){served->claim.path->pkey, served->statement->resolve.qos_class,
                                  served->statement->resolve.service_id};
}

static bool has_quality(const struct ibway_path *path, uint8_t sl, uint8_t mtu, uint8_t rate)
{
    return path->sl == sl && ibway_code_of(path->mtu) == ibway_code_of(mtu) &&
           ibway_code_of(path->rate) == ibway_code_of(rate);
}

/* A group's path is right if both ports can be in that group. */
static bool is_group_path(const struct served *served, const struct fabric_port *from,
                          const struct fabric_port *to)
{
    const struct ibway_resolver_options *options = &served->daemon->options;
    const struct ibway_path *path = served->claim.path;

    return has_quality(path, 0, (uint8_t)options->min_mtu_code, (uint8_t)options->min_rate_code) ||
           (has_quality(path, 0, from->mtu_code, from->rate_code) &&
            has_quality(path, 0, to->mtu_code, to->rate_code));
}

/* A derived path has the rate of the slower end, whatever lies between. */
static bool matches(const struct served *served, struct fabric *fabric,
                    const struct path_question *question)
{
    const struct fabric_port *from = fabric_port(fabric, served->claim.from->index);
    const struct fabric_port *to = fabric_port(fabric, served->to->index);
    const struct fabric_port *slower =
        ibway_rate_mbps(from->rate_code) < ibway_rate_mbps(to->rate_code) ? from : to;
    struct ibway_path truth = {0};

    /* Whether a partition joins the two is not judged here. */
    fabric_true_path(fabric, from, to, question, &truth);
    return has_quality(served->claim.path, truth.sl, truth.mtu, truth.rate) ||
           (applies(served, served->daemon->options.route_prot == IBWAY_ROUTE_AUTO,
                    &served->daemon->derived) &&
            has_quality(served->claim.path, truth.sl, truth.mtu, slower->rate_code)) ||
           (may_use_group(served) && is_group_path(served, from, to));
}

bool fields_quality_holds(const struct served *served, struct fabric *fabric)
{
    struct path_question question = question_of(served);

    if (matches(served, fabric, &question))
        return true;
    question.service_id = 0;
    if (may_ignore_service(served) && matches(served, fabric, &question))
        return true;
    /* Under `route_prot acm` a path is the same for every class, even one from the SA. */
    question.qos_class = 0;
    return may_use_group(served) && matches(served, fabric, &question);
}

void fields_fail_quality(struct checker *checker, const struct served *served)
{
    const struct ibway_path *path = served->claim.path;
    struct path_question question = question_of(served);
    struct ibway_path truth = {0};

    fabric_true_path(checker->fabric, served->claim.from, served->to, &question, &truth);
    fail_answer(checker, served->request, "untrue",
                "has SL %u, MTU %u and rate %u, not %u, %u and %u", path->sl,
                ibway_code_of(path->mtu), ibway_code_of(path->rate), truth.sl,
                ibway_code_of(truth.mtu), ibway_code_of(truth.rate));
}

bool fields_check_source(struct checker *checker, const struct served *served)
{
    const struct statement *statement = served->statement;
    const struct fabric_port *from = served->claim.from;
    const struct ibway_path *path = served->claim.path;
    uint32_t ordinal =
        statement->resolve.port ? statement->resolve.port : statement->resolve.kernel;
    const char *wrong = NULL;

    if (!from || from->host != served->daemon->host || (ordinal && from->ordinal != ordinal))
        wrong = "port";
    else if (history_gid_index(from, &path->sgid) != statement->resolve.gid_index)
        wrong = "GID";
    else if (statement->resolve.pkey && !ibway_same_partition(statement->resolve.pkey, path->pkey))
        wrong = "partition";
    if (wrong)
        fail_answer(checker, served->request, "untrue", "is from the wrong %s", wrong);
    return !wrong;
}

/* ibacm gives its own paths no selector, which users take to mean "exactly". */
static bool has_selector(const struct served *served, uint8_t selected)
{
    return ibway_selector_of(selected) == IBWAY_SELECT_EXACTLY ||
           (!ibway_selector_of(selected) && (served->to == served->claim.from ||
                                             may_use_group(served) || served->claim.path_given));
}

void fields_check_constants(struct checker *checker, const struct served *served)
{
    const struct ibway_path *path = served->claim.path;
    const struct fabric_port *from = served->claim.from, *to = served->to ? served->to : from;
    bool made_here = may_use_group(served) || served->claim.path_given;
    struct path_question question = question_of(served);
    struct ibway_path truth = {0};

    fabric_true_path(checker->fabric, from, to, &question, &truth);

    const struct {
        const char *name;
        bool right;
    } fields[] = {
        {"service ID", !path->service_id || path->service_id == question.service_id},
        {"DGID prefix", !served->to || ibway_gid_prefix(&path->dgid) == ibway_gid_prefix(&to->gid)},
        {"SGID prefix", ibway_gid_prefix(&path->sgid) == ibway_gid_prefix(&from->gid)},
        {"DLID", served->claim.target->type == IBWAY_ADDR_LID || served->claim.path_given ||
                     path->dlid % (1U << to->lmc) == 0},
        {"SLID", path->slid % (1U << from->lmc) == 0},
        {"raw traffic bit", path->raw_traffic == truth.raw_traffic},
        {"flow label", path->flow_label == truth.flow_label},
        {"hop limit", path->hop_limit == truth.hop_limit ||
                          (served->claim.path_given && path->hop_limit == from->requires_grh)},
        {"traffic class", path->traffic_class == truth.traffic_class},
        {"reversible bit", path->reversible == (truth.reversible || made_here)},
        {"number of paths", path->path_count <= made_here},
        {"QoS class", path->qos_class == truth.qos_class},
        {"MTU selector", has_selector(served, path->mtu)},
        {"rate selector", has_selector(served, path->rate)},
        {"lifetime selector", has_selector(served, path->packet_life)},
        {"packet lifetime",
         made_here || ibway_code_of(path->packet_life) == ibway_code_of(truth.packet_life)},
        {"preference", path->preference == truth.preference},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(fields); i++)
        if (!fields[i].right)
            fail_answer(checker, served->request, "untrue", "has the wrong %s", fields[i].name);
}
