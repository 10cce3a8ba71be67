/*
 * The tables of fields. Add a new field at the end of its table; a test fails until it is there.
 * fields.h says which changes need a new version of the format.
 */
#include "engine/record/schemas.h"

#include "engine/record/recording.h"
#include "engine/resolver/saved.h"

/* That test defines this, to compare each table with the bytes that its structure really has. */
#ifndef FOR_EACH_SCHEMA
#define FOR_EACH_SCHEMA(name)
#endif

/* Within a table, T is the structure that it describes. */
#define FIELD(member, kind, ...) \
    { \
#member, kind, offsetof(T, member), sizeof(((T *)0)->member), __VA_ARGS__ \
    }
#define NUMBER(member) FIELD(member, FIELD_NUMBER)
#define HEX(member) FIELD(member, FIELD_HEX)
#define BOOL(member) FIELD(member, FIELD_BOOL)
#define TEXT(member) FIELD(member, FIELD_TEXT)
#define GID(member) FIELD(member, FIELD_GID)
#define ADDR(member) FIELD(member, FIELD_ADDR)
#define MAD(member) FIELD(member, FIELD_MAD)
#define WORD(member, function) FIELD(member, FIELD_NUMBER, .word = (function))
#define STRUCT(member, of) FIELD(member, FIELD_STRUCT, &of##_schema)
#define POINTER(member, of) \
    { \
#member, FIELD_POINTER, offsetof(T, member), sizeof(void *), &of##_schema \
    }
#define TABLE(member, kind, count) \
    { \
#member, kind, offsetof(T, member), sizeof(void *), .count_offset = offsetof(T, count) \
    }
#define SCHEMA(name, ...) \
    static const struct field name##_fields[] = {__VA_ARGS__}; \
    const struct schema name##_schema = {sizeof(T), name##_fields, G_N_ELEMENTS(name##_fields)}; \
    FOR_EACH_SCHEMA(name)
#define MEMBER_OF(type, member) __typeof__(((struct type *)0)->member)

#define WORD_FUNCTION(name, expression) \
    static const char *name(uint64_t number) \
    { \
        return expression; \
    }

static const char *const prompts[] = {"none",       "port-active", "port-error", "lid-change",
                                      "gid-change", "pkey-change", "sm-change",  "reregister"};
static const char *const saved_kinds[] = {"port",     "endpoint",  "peer",       "binding",
                                          "path",     "file-path", "queue-pair", "counter",
                                          "failures", "pattern"};

WORD_FUNCTION(status_word, ibway_status_name((enum ibway_status)number))
WORD_FUNCTION(cause_word, ibway_cause_info((enum ibway_cause)number)->name)
WORD_FUNCTION(origin_word, ibway_origin_name((enum ibway_origin)number))
WORD_FUNCTION(notice_word, ibway_notice_text((enum ibway_notice)number))
WORD_FUNCTION(kind_word, number < G_N_ELEMENTS(saved_kinds) ? saved_kinds[number] : "?")
WORD_FUNCTION(prompt_word, number < G_N_ELEMENTS(prompts) ? prompts[number] : "?")

#define T struct ibway_path
SCHEMA(path, GID(dgid), NUMBER(dlid), GID(sgid), NUMBER(slid), HEX(pkey), NUMBER(sl), HEX(mtu),
       HEX(rate), HEX(packet_life), HEX(service_id), NUMBER(qos_class), NUMBER(traffic_class),
       HEX(flow_label), NUMBER(hop_limit), BOOL(reversible), BOOL(raw_traffic), NUMBER(path_count),
       NUMBER(preference))
#undef T
#define T struct ibway_route
SCHEMA(route, GID(dgid), NUMBER(dlid), HEX(qpn), NUMBER(sl), NUMBER(path_bits), NUMBER(rate_code),
       NUMBER(hop_limit), NUMBER(traffic_class), HEX(flow_label))
#undef T
#define T MEMBER_OF(ibway_service_ranges, ranges[0])
SCHEMA(range, HEX(low), HEX(high))
#undef T
#define T struct ibway_service_ranges
SCHEMA(ranges, NUMBER(count), STRUCT(ranges, range), BOOL(automatic))
#undef T
#define T struct ibway_resolver_options
SCHEMA(options, NUMBER(route_prot), NUMBER(loopback_prot), NUMBER(reply_route),
       NUMBER(addr_timeout_minutes), NUMBER(route_timeout_minutes), NUMBER(timeout_ms),
       NUMBER(retries), NUMBER(resolve_depth), NUMBER(sa_depth), NUMBER(send_depth),
       NUMBER(recv_depth), NUMBER(min_mtu_code), NUMBER(min_rate_code), NUMBER(verify_interval_s),
       NUMBER(verify_rate), NUMBER(multicast_rate), NUMBER(fabric_size), NUMBER(cache_size),
       NUMBER(request_limit), BOOL(bulk_fetch), GID(sa_gid), STRUCT(qos_service_ids, ranges))
#undef T
#define T struct ibway_recording_header
SCHEMA(header, TEXT(release), TEXT(host), TEXT(boot_id), NUMBER(unix_time), NUMBER(began_ns),
       HEX(seed), STRUCT(options, options))
#undef T

/* The events' members. */
#define T struct ibway_lookup
SCHEMA(lookup, HEX(cookie), ADDR(target), ADDR(source), HEX(flags), NUMBER(port),
       NUMBER(max_wait_ns), NUMBER(owner), STRUCT(hint, path), NUMBER(batch))
#undef T
#define T struct ibway_port_info
SCHEMA(info, TEXT(device), NUMBER(number), HEX(device_guid), NUMBER(device_port_count),
       BOOL(active), BOOL(ethernet), NUMBER(lid), NUMBER(lmc), NUMBER(sm_lid), NUMBER(sm_sl),
       NUMBER(subnet_timeout), NUMBER(mtu_code), NUMBER(rate_code),
       TABLE(gids, FIELD_GIDS, gid_count), TABLE(pkeys, FIELD_PKEYS, pkey_count),
       BOOL(requires_grh))
#undef T
#define T MEMBER_OF(ibway_event, reading)
SCHEMA(reading, WORD(prompt, prompt_word), POINTER(info, info))
#undef T
#define T MEMBER_OF(ibway_event, address)
SCHEMA(address, ADDR(addr), HEX(pkey))
#undef T
#define T uint32_t
SCHEMA(qpn, {"qpn", FIELD_HEX, 0, sizeof(T)})
#undef T
#define T MEMBER_OF(ibway_event, sent)
SCHEMA(sent, HEX(token), BOOL(ok))
#undef T
#define T struct ibway_packet
SCHEMA(packet, TABLE(bytes, FIELD_BYTES, size), GID(sgid), NUMBER(slid), HEX(qpn), NUMBER(sl),
       NUMBER(path_bits), NUMBER(age_ns))
#undef T
#define T MEMBER_OF(ibway_event, mad)
SCHEMA(mad, TABLE(bytes, FIELD_BYTES, size))
#undef T
#define T MEMBER_OF(ibway_event, neighbour)
SCHEMA(neighbour, ADDR(addr), HEX(pkey), GID(gid), BOOL(off_link))
#undef T
#define T struct ibway_member
SCHEMA(member, GID(mgid), GID(port_gid), HEX(qkey), HEX(flow_label), HEX(mlid), HEX(pkey), HEX(mtu),
       HEX(rate), HEX(packet_life), NUMBER(traffic_class), NUMBER(sl), NUMBER(hop_limit),
       NUMBER(scope), NUMBER(join_state), BOOL(proxy_join))
#undef T
#define T struct path_key
SCHEMA(key, HEX(service_id), NUMBER(qos_class), NUMBER(source_index), NUMBER(traffic_class),
       NUMBER(source_bits), NUMBER(target_bits))
#undef T
#define T struct ibway_saved_port
SCHEMA(saved_port, NUMBER(suspect_ns), NUMBER(next_audit_ns), NUMBER(fabric_ports), NUMBER(last_qp),
       NUMBER(highest_lid), NUMBER(epoch), BOOL(qos_known), BOOL(qos_on), BOOL(qos_was_off),
       BOOL(sa_silent), NUMBER(sa_latency_ns), NUMBER(sa_answered_ns), BOOL(paths_differ))
#undef T
#define T struct ibway_saved_endpoint
SCHEMA(saved_endpoint, NUMBER(distrust_ns), NUMBER(moved_ns), NUMBER(up_ns), NUMBER(restored_ns))
#undef T
#define T struct ibway_saved_peer
SCHEMA(saved_peer, NUMBER(lid), HEX(qpn), NUMBER(heard_ns), NUMBER(asked_ns), NUMBER(group),
       NUMBER(rate_code), NUMBER(mtu_code), NUMBER(epoch), BOOL(used), BOOL(is_physical),
       BOOL(is_virtual), BOOL(first_shared), BOOL(named_by_lid))
#undef T
#define T struct ibway_saved_binding
SCHEMA(saved_binding, ADDR(addr), HEX(qpn), NUMBER(lid), BOOL(used), BOOL(is_alias))
#undef T
#define T struct ibway_saved_queue_pair
SCHEMA(saved_queue_pair, NUMBER(handle), HEX(qpn), HEX(mlid), STRUCT(groups, member))
#undef T
#define T struct ibway_saved_pattern
SCHEMA(saved_pattern, NUMBER(confirmed_ns), NUMBER(mtu_ceiling), NUMBER(highest_rate),
       NUMBER(highest_mtu), BOOL(any_rate))
#undef T
#define T struct ibway_saved
SCHEMA(saved, WORD(kind, kind_word), HEX(pkey), GID(gid), WORD(origin, origin_word),
       NUMBER(learnt_ns), NUMBER(index), NUMBER(count), STRUCT(port, saved_port),
       STRUCT(endpoint, saved_endpoint), STRUCT(peer, saved_peer), STRUCT(binding, saved_binding),
       STRUCT(key, key), STRUCT(path, path), STRUCT(queue_pair, saved_queue_pair),
       STRUCT(pattern, saved_pattern))
#undef T

/* The actions' members. */
#define T struct ibway_answer
SCHEMA(answer, HEX(cookie), WORD(status, status_word), WORD(cause, cause_word),
       WORD(origin, origin_word), BOOL(waited), BOOL(unverified), BOOL(preloaded),
       STRUCT(path, path))
#undef T
#define T MEMBER_OF(ibway_action, open)
SCHEMA(open, HEX(pkey), NUMBER(pkey_index), NUMBER(send_slots), NUMBER(receive_slots))
#undef T
#define T MEMBER_OF(ibway_action, group)
SCHEMA(group, GID(mgid), HEX(mlid))
#undef T
#define T MEMBER_OF(ibway_action, send)
SCHEMA(send, MAD(bytes), STRUCT(to, route), HEX(token))
#undef T
#define T MEMBER_OF(ibway_action, sa)
SCHEMA(sa, MAD(bytes), STRUCT(to, route), NUMBER(pkey_index), NUMBER(timeout_ns))
#undef T
#define T MEMBER_OF(ibway_action, neighbour)
SCHEMA(wanted_neighbour, ADDR(addr), HEX(pkey), BOOL(route_only))
#undef T
#define T MEMBER_OF(ibway_action, notice)
SCHEMA(notice, WORD(what, notice_word), HEX(pkey), HEX(value), ADDR(addr), GID(gids))
#undef T

/* These are switches, so that the compiler names a type that has no line here. */
#define VARIANT(type, ...) \
    case type: \
        return (struct variant) \
        { \
            __VA_ARGS__ \
        }

struct variant event_variant(enum ibway_event_type type)
{
    switch (type) {
        VARIANT(IBWAY_EVENT_TICK, "tick");
        VARIANT(IBWAY_EVENT_LOOKUP, "lookup", &lookup_schema, true);
        VARIANT(IBWAY_EVENT_PORT, "port", &reading_schema);
        VARIANT(IBWAY_EVENT_PORT_REMOVED, "port-removed");
        VARIANT(IBWAY_EVENT_ADDRESS_ADDED, "address-added", &address_schema);
        VARIANT(IBWAY_EVENT_ADDRESS_REMOVED, "address-removed", &address_schema);
        VARIANT(IBWAY_EVENT_QP_OPENED, "qp-opened", &qpn_schema);
        VARIANT(IBWAY_EVENT_QP_FAILED, "qp-failed");
        VARIANT(IBWAY_EVENT_SENT, "sent", &sent_schema);
        VARIANT(IBWAY_EVENT_PACKET, "packet", &packet_schema);
        VARIANT(IBWAY_EVENT_SA_RESPONSE, "sa-response", &mad_schema);
        VARIANT(IBWAY_EVENT_NEIGHBOUR, "neighbour", &neighbour_schema);
        VARIANT(IBWAY_EVENT_PRELOAD_ADDRESS, "preload-address", &neighbour_schema);
        VARIANT(IBWAY_EVENT_PRELOAD_PATH, "preload-path", &path_schema, true);
        VARIANT(IBWAY_EVENT_FLUSH, "flush", &address_schema);
        VARIANT(IBWAY_EVENT_OPTIONS, "options", &options_schema, true);
        VARIANT(IBWAY_EVENT_SA_FAILED, "sa-failed", &mad_schema);
        VARIANT(IBWAY_EVENT_PRELOAD_BEGIN, "preload-begin");
        VARIANT(IBWAY_EVENT_PRELOAD_END, "preload-end");
        VARIANT(IBWAY_EVENT_RESTORE, "restore", &saved_schema, true);
    }
    return (struct variant){0};
}

struct variant action_variant(enum ibway_action_type type)
{
    switch (type) {
        VARIANT(IBWAY_ACTION_ANSWER, "answer", &answer_schema);
        VARIANT(IBWAY_ACTION_OPEN_QP, "open-qp", &open_schema);
        VARIANT(IBWAY_ACTION_CLOSE_QP, "close-qp");
        VARIANT(IBWAY_ACTION_ATTACH, "attach", &group_schema);
        VARIANT(IBWAY_ACTION_SEND, "send", &send_schema);
        VARIANT(IBWAY_ACTION_SEND_SA, "send-sa", &sa_schema);
        VARIANT(IBWAY_ACTION_FIND_NEIGHBOUR, "find-neighbour", &wanted_neighbour_schema);
        VARIANT(IBWAY_ACTION_NOTICE, "notice", &notice_schema);
    }
    return (struct variant){0};
}
