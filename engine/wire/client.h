/*
 * ibacm's client protocol, as librdmacm and ib_acme speak it over a stream socket. A server frames
 * the stream, decodes each request, and encodes its reply; the last part is for clients.
 */
#ifndef IBWAY_CLIENT_H
#define IBWAY_CLIENT_H

#include <ibway/resolver.h>

IBWAY_BEGIN_DECLS

/* How many counters ibacm has. */
#define IBWAY_ACM_COUNTERS 7

#define IBWAY_CLIENT_HEADER_SIZE 16
#define IBWAY_CLIENT_ENTRY_SIZE 72
#define IBWAY_CLIENT_MAX_REQUEST 592
/* Every reply fits in this, but for a list of an endpoint's addresses. */
#define IBWAY_CLIENT_SHORT_REPLY 160
#define IBWAY_CLIENT_MAX_REPLY 65535

/* In the run folder. The first name of each pair is librdmacm's, and is a link to the second. */
#define IBWAY_CLIENT_SOCKET_LINK "ibacm.sock"
#define IBWAY_CLIENT_SOCKET "ibacm-unix.sock"
#define IBWAY_CLIENT_PORT_LINK "ibacm.port"
#define IBWAY_CLIENT_PORT_FILE "ibacm-tcp.port"

enum ibway_client_opcode {
    IBWAY_CLIENT_RESOLVE = 1,
    IBWAY_CLIENT_COUNTERS = 2,
    IBWAY_CLIENT_ENDPOINT = 3,
};

/*
 * The length of the message that starts at `bytes`, once all of it is there. 0 while more is
 * needed, and -1 for a version, opcode or length past which the stream cannot be followed.
 */
int ibway_client_frame(const uint8_t *bytes, size_t size);

/* What a reply repeats of its request. Plain bytes, which may be kept and shared. */
struct ibway_client_echo {
    uint8_t opcode; /* enum ibway_client_opcode */
    uint8_t endpoint;
    bool query_sa;
    bool has_entry;
    uint8_t transaction[8];
    uint8_t entry[IBWAY_CLIENT_ENTRY_SIZE]; /* QUERY_SA's own, or the source that was chosen */
};

struct ibway_client_request {
    struct ibway_client_echo echo;
    /* RESOLVE, with a zero cookie. COUNTERS sets only the source, which may be IBWAY_ADDR_NONE. */
    struct ibway_lookup lookup;
    uint8_t endpoint;    /* COUNTERS and ENDPOINT: from 1, or 0 if none is named */
    uint8_t port_number; /* ENDPOINT: 0 for any */
};

/* Decodes one framed request. Any status but IBWAY_OK is its answer; `echo` is set either way. */
enum ibway_status ibway_client_decode(struct ibway_client_request *request, const uint8_t *bytes,
                                      size_t size);

/* Whether the routing table must choose the source, which the reply will then name. */
bool ibway_client_needs_source(const struct ibway_client_request *request);
void ibway_client_set_source(struct ibway_client_request *request, const struct ibway_addr *source);

/* Each of these returns the length of the reply. A failure suits any opcode. */
size_t ibway_client_encode_failure(const struct ibway_client_echo *echo, enum ibway_status status,
                                   uint8_t reply[IBWAY_CLIENT_SHORT_REPLY]);
size_t ibway_client_encode_path(const struct ibway_client_echo *echo, const struct ibway_path *path,
                                uint8_t reply[IBWAY_CLIENT_SHORT_REPLY]);
size_t ibway_client_encode_counters(const struct ibway_client_echo *echo,
                                    const uint64_t counters[IBWAY_ACM_COUNTERS],
                                    uint8_t reply[IBWAY_CLIENT_SHORT_REPLY]);
/* Addresses past the 1,022 that the protocol has room for are left out. */
size_t ibway_client_encode_endpoint(const struct ibway_client_echo *echo, const char *provider,
                                    const struct ibway_port_info *port, uint16_t pkey,
                                    const struct ibway_addr *addresses, size_t address_count,
                                    uint8_t reply[IBWAY_CLIENT_MAX_REPLY]);

/*
 * Asks for a lookup's source, target, hint and flags, and returns the request's length. A target
 * that is a GID or a LID travels inside the hint, and QUERY_SA goes only with such a path.
 */
size_t ibway_client_encode_lookup(const struct ibway_lookup *lookup, uint64_t transaction,
                                  uint8_t request[IBWAY_CLIENT_MAX_REQUEST]);
/* Reads a framed reply to it. A success that holds no path is IBWAY_INVALID. */
enum ibway_status ibway_client_decode_reply(const uint8_t *bytes, size_t size,
                                            uint64_t *transaction, struct ibway_path *path);

IBWAY_END_DECLS

#endif
