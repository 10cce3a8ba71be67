/* Logging, counters and conversions for plug-ins. All of it may be called from any thread. */
#include "hw/provider/services.h"

#include "engine/wire/sa.h"
#include "hw/loop/log.h"
#include "hw/provider/threads.h"

#include <stdatomic.h>

#define TYPE_PATH 0x10
#define MAX_LOG_BACKLOG 10000
#define IPOIB_GID_AT 4

static char *options_file;
static atomic_int log_level;
static _Atomic uint64_t counters[IBWAY_ACM_COUNTERS];

void services_set_options_file(const char *path)
{
    options_file = g_strdup(path);
}

void services_set_log_level(int level)
{
    log_level = level;
}

uint64_t services_counter(unsigned counter)
{
    return counters[counter];
}

const char *acm_get_opts_file(void)
{
    return options_file;
}

void acm_increment_counter(int counter)
{
    if (counter >= 0 && counter < IBWAY_ACM_COUNTERS)
        counters[counter]++;
}

static void write_line(void *text)
{
    log_line(log_level > 1 ? LOG_SEVERITY_DEBUG : LOG_SEVERITY_NOTICE, "plug-in: %s",
             g_strchomp(text));
    g_free(text);
}

void acm_write(int level, const char *format, ...)
{
    va_list values;

    if (level > log_level || threads_backlog(THREAD_LOOP) > MAX_LOG_BACKLOG)
        return;
    va_start(values, format);
    threads_post(THREAD_LOOP, write_line, g_strdup_vprintf(format, values));
    va_end(values);
}

void acm_format_name(int level, char *text, size_t room, uint8_t type, const uint8_t *bytes,
                     size_t size)
{
    uint8_t padded[IBWAY_ADDR_SIZE] = {0};
    char formatted[IBWAY_ADDR_TEXT_SIZE];
    struct ibway_addr addr;
    struct ibway_path path;

    if (level > log_level)
        return;
    if (bytes)
        memcpy(padded, bytes, MIN(size, sizeof padded));
    ibway_addr_set(&addr, type, padded);
    if (type == TYPE_PATH) {
        ibway_path_decode(&path, padded);
        addr = path.dlid ? ibway_addr_of_lid(path.dlid) : ibway_addr_of_gid(&path.dgid);
    }
    g_strlcpy(text, addr.type ? ibway_addr_format(&addr, formatted) : "", room);
}

int ib_any_gid(const union ibv_gid *gid)
{
    return !gid->global.subnet_prefix && !gid->global.interface_id;
}

uint64_t acm_path_comp_mask(const struct ibv_path_record *record)
{
    struct ibway_path path;

    ibway_path_decode(&path, (const uint8_t *)record);
    return htobe64(ibway_path_components(&path));
}

/* The arguments are the bits of ibv_port_attr. The result is IBV_RATE_MAX, 0, for others. */
enum ibv_rate acm_get_rate(uint8_t width, uint8_t speed)
{
    static const unsigned lanes[8] = {1, 4, 8, 12, 2};
    static const uint32_t lane_mbps[8] = {2500, 5000, 10000, 10000, 14000, 25000, 50000, 100000};

    if (!width || !speed)
        return IBV_RATE_MAX;
    return ibway_link_rate_code(lanes[g_bit_nth_lsf(width, -1)],
                                lane_mbps[g_bit_nth_lsf(speed, -1)]);
}

enum ibv_mtu acm_convert_mtu(int bytes)
{
    uint8_t code = ibway_mtu_code((unsigned)bytes);

    return code ? code : IBV_MTU_2048;
}

enum ibv_rate acm_convert_rate(int gbps)
{
    uint8_t code = ibway_rate_code(gbps == 2 ? 2500 : (uint32_t)gbps * 1000);

    return code ? code : IBV_RATE_10_GBPS;
}

static char *read_attribute(const char *interface, const char *name)
{
    g_autofree char *path = g_build_filename("/sys/class/net", interface, name, NULL);
    char *text = NULL;

    return g_file_get_contents(path, &text, NULL, NULL) ? g_strchomp(text) : NULL;
}

int acm_if_get_sgid(const char *interface, union ibv_gid *gid)
{
    g_autofree char *text = read_attribute(interface, "address");
    g_auto(GStrv) octets = g_strsplit(text ? text : "", ":", 0);
    uint64_t octet;

    if (g_strv_length(octets) != IPOIB_GID_AT + sizeof gid->raw)
        return -1;
    for (size_t i = 0; i < sizeof gid->raw; i++) {
        if (!ibway_parse_hex(octets[IPOIB_GID_AT + i], UINT8_MAX, &octet))
            return -1;
        gid->raw[i] = (uint8_t)octet;
    }
    return 0;
}

int acm_if_get_pkey(const char *interface, uint16_t *pkey)
{
    g_autofree char *text = read_attribute(interface, "pkey");
    uint64_t value;

    if (!text || !ibway_parse_hex(text, UINT16_MAX, &value))
        return -1;
    *pkey = (uint16_t)value;
    return 0;
}
