/* ibacm's address resolution datagram, which hosts exchange on UD queue pairs. */
#ifndef IBWAY_ACM_H
#define IBWAY_ACM_H

#include <ibway/types.h>

IBWAY_BEGIN_DECLS

#define IBWAY_ACM_CLASS 0x2c
/* All that fit in the datagram, although its count may say 10. */
#define IBWAY_ACM_MAX_GROUPS 6
#define IBWAY_ACM_EPOCHS 64

/* What an ibway host says of its port, in three bytes that ibacm leaves zero and never reads. */
struct ibway_acm_port {
    uint8_t rate_code; /* 0 if the sender says nothing */
    uint8_t mtu_code;
    uint8_t epoch;     /* below IBWAY_ACM_EPOCHS. It changes when paths to the port may have */
    bool is_virtual;   /* it requires a GRH, so its LID may be another port's too */
    bool just_changed; /* the port, or a cold daemon, has come up and only now announces it */
};

struct ibway_acm_message {
    bool response;
    uint8_t status;
    uint64_t tid;
    struct ibway_addr target; /* a response has neither address */
    struct ibway_addr source;
    uint8_t group_count;
    struct ibway_gid groups[IBWAY_ACM_MAX_GROUPS]; /* least preferred first */
    struct ibway_acm_port port;
};

void ibway_acm_encode(const struct ibway_acm_message *message, uint8_t bytes[IBWAY_MAD_SIZE]);
/* False if the bytes are not a well-formed request or response. */
bool ibway_acm_decode(struct ibway_acm_message *message, const uint8_t *bytes, size_t size);

/* The group that ibacm uses for a partition, rate and MTU. */
struct ibway_gid ibway_acm_mgid(uint16_t pkey, uint8_t rate_code, uint8_t mtu_code);

IBWAY_END_DECLS

#endif
