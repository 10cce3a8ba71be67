/*
 * The binary interface between ibacm and its provider plug-ins, version 1.
 *
 * Distributions ship <infiniband/acm_prov.h> only with ibacm itself, whose installation starts a
 * service, so the layouts are declared here. A test builds a plug-in against the real header.
 */
#ifndef IBWAY_PROVIDER_ABI_H
#define IBWAY_PROVIDER_ABI_H

#include "engine/wire/client.h"

#include <infiniband/sa.h>
#include <infiniband/umad.h>
#include <infiniband/verbs.h>

#define PROVIDER_ABI_VERSION 1

struct acm_device {
    struct ibv_context *verbs;
    uint64_t guid; /* in network order */
};

struct acm_port {
    struct acm_device *device;
    uint8_t number;
};

struct acm_endpoint {
    struct acm_port *port;
    uint16_t pkey;
};

struct acm_address {
    struct acm_endpoint *endpoint;
    uint8_t bytes[IBWAY_ADDR_SIZE];
    char *text;
    uint16_t type; /* enum ibway_addr_type */
};

/* A message of the client protocol. A plug-in may copy or overwrite the whole of it. */
struct acm_message {
    _Alignas(uint64_t) uint8_t bytes[IBWAY_CLIENT_MAX_REQUEST];
};

/* Calls that return an int return 0 on success. */
struct acm_provider {
    size_t size;
    uint32_t version;
    const char *name;
    int (*open_device)(const struct acm_device *device, void **context);
    void (*close_device)(void *context);
    int (*open_port)(const struct acm_port *port, void *device_context, void **context);
    void (*close_port)(void *context);
    int (*open_endpoint)(const struct acm_endpoint *endpoint, void *port_context, void **context);
    void (*close_endpoint)(void *context);
    int (*add_address)(const struct acm_address *address, void *endpoint_context, void **context);
    void (*remove_address)(void *context);
    int (*resolve)(void *address_context, struct acm_message *request, uint64_t id);
    int (*query)(void *address_context, struct acm_message *request, uint64_t id);
    int (*handle_event)(void *port_context, enum ibv_event_type type);
    void (*query_counters)(void *endpoint_context, uint64_t *values, uint8_t *count);
};

/* The response overwrites the request, and `umad.status` is then 0 or an errno. */
struct acm_sa_mad {
    void *context;
    struct ib_user_mad umad;
};

/* What a plug-in may call, from any thread. exports.list makes the daemon export them. */
void acm_write(int level, const char *format, ...) IBWAY_PRINTF(2, 3);
void acm_format_name(int level, char *text, size_t room, uint8_t type, const uint8_t *bytes,
                     size_t size);
const char *acm_get_opts_file(void);
void acm_increment_counter(int counter);
int ib_any_gid(const union ibv_gid *gid);
uint64_t acm_path_comp_mask(const struct ibv_path_record *record);
enum ibv_rate acm_get_rate(uint8_t width, uint8_t speed);
enum ibv_mtu acm_convert_mtu(int bytes);
enum ibv_rate acm_convert_rate(int gbps);
int acm_if_get_sgid(const char *interface, union ibv_gid *gid);
int acm_if_get_pkey(const char *interface, uint16_t *pkey);
uint8_t acm_gid_index(const struct acm_port *port, const union ibv_gid *gid);
int acm_get_gid(const struct acm_port *port, int index, union ibv_gid *gid);
int acm_resolve_response(uint64_t id, const struct acm_message *reply);
int acm_query_response(uint64_t id, const struct acm_message *reply);
struct acm_sa_mad *acm_alloc_sa_mad(const struct acm_endpoint *endpoint, void *context,
                                    void (*handler)(struct acm_sa_mad *mad));
void acm_free_sa_mad(struct acm_sa_mad *mad);
int acm_send_sa_mad(struct acm_sa_mad *mad);

#endif
