/* A run's failures, digest and trace. */
#include "sim/record/journal.h"

#include "engine/base/bytes.h"
#include "engine/base/random.h"
#include "sim/record/requests.h"
#include "sim/terminal.h"

#include <inttypes.h>

enum { KEPT_FAILURES = 20 };

const char *duration_text(uint64_t ns, char text[DURATION_TEXT_SIZE])
{
    static const struct {
        uint64_t ns;
        const char *name;
    } units[] = {{IBWAY_SECOND, "s"}, {IBWAY_MS, "ms"}, {IBWAY_US, "us"}, {1, "ns"}};
    size_t unit = 0;

    while (ns && ns < units[unit].ns)
        unit++;

    uint64_t thousandths = ns % units[unit].ns * 1000 / units[unit].ns;
    int length = g_snprintf(text, DURATION_TEXT_SIZE, "%" PRIu64 ".%03" PRIu64, ns / units[unit].ns,
                            thousandths);

    while (text[length - 1] == '0')
        length--;
    length -= text[length - 1] == '.';
    g_strlcpy(text + length, units[unit].name, DURATION_TEXT_SIZE - (size_t)length);
    return text;
}

void journal_trace(const struct journal *journal, const char *who, const char *format, ...)
{
    if (!journal->trace)
        return;

    uint64_t now_ns = fabric_now(journal->fabric);
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    /* Addresses in packets can hold anything. */
    g_autofree char *shown = terminal_escape(text);

    fprintf(journal->trace, "%4" PRIu64 ".%06" PRIu64 "  %-10s %s\n", now_ns / IBWAY_SECOND,
            now_ns % IBWAY_SECOND / IBWAY_US, who ? who : "--", shown);
}

void journal_digest(struct journal *journal, uint64_t value)
{
    journal->digest = ibway_mix(journal->digest, value);
}

static void digest_packet(void *data, const struct fabric_packet *packet, enum fabric_fate fate,
                          const struct fabric_port *at)
{
    struct journal *journal = data;

    journal_digest(journal, fabric_now(journal->fabric) ^ (uint64_t)fate << 58);
    journal_digest(journal, (uint64_t)packet->slid << 48 | (uint64_t)packet->to.dlid << 32 |
                                (at ? at->index + 1 : 0));
    for (size_t i = 0; fate == FABRIC_SENT && i + 8 <= packet->size; i += 8)
        journal_digest(journal, ibway_get64(packet->bytes + i));
}

void journal_fail(struct journal *journal, unsigned line, const char *rule, const char *format, ...)
{
    if (journal->failure_count++ >= KEPT_FAILURES)
        return;

    va_list arguments;

    va_start(arguments, format);
    struct failure failure = {line ? line : journal->line, rule,
                              g_strdup_vprintf(format, arguments)};
    va_end(arguments);

    journal_trace(journal, NULL, "FAILED: %s", failure.message);
    g_array_append_val(journal->failures, failure);
}

void journal_init(struct journal *journal, const struct scenario *scenario, struct fabric *fabric)
{
    *journal = (struct journal){
        .scenario = scenario,
        .fabric = fabric,
        .labels = g_new0(struct workload, scenario->label_count),
        .line = 1,
        .digest = scenario->seed,
        .failures = g_array_new(FALSE, FALSE, sizeof(struct failure)),
    };
    fabric_add_tap(fabric, digest_packet, journal);
}

void journal_clear(struct journal *journal)
{
    for (uint32_t i = 0; i < journal->scenario->label_count; i++) {
        g_free(journal->labels[i].requests);
        g_free(journal->labels[i].next);
    }
    for (unsigned i = 0; i < journal->failures->len; i++)
        g_free(g_array_index(journal->failures, struct failure, i).message);
    g_array_free(journal->failures, TRUE);
    g_free(journal->labels);
}
