/* The codec for the kernel's path queries. */
#include "engine/wire/kernel.h"

#include "engine/wire/sa.h"

#include <linux/netlink.h>
#include <rdma/ib_user_sa.h>
#include <rdma/rdma_netlink.h>
#include <string.h>

#define MAX_QOS_CLASS 0xfff
#define PADDED(size) (((size_t)(size) + 3) & ~(size_t)3)
#define FIELD(name) \
    { \
        offsetof(struct ibway_path, name), sizeof(((struct ibway_path *)0)->name) \
    }

/* Each attribute has the size and byte order of the field that it fills. */
static const struct {
    size_t offset;
    size_t size;
} fields[] = {
    [LS_NLA_TYPE_SERVICE_ID] = FIELD(service_id),
    [LS_NLA_TYPE_DGID] = FIELD(dgid),
    [LS_NLA_TYPE_SGID] = FIELD(sgid),
    [LS_NLA_TYPE_TCLASS] = FIELD(traffic_class),
    [LS_NLA_TYPE_PKEY] = FIELD(pkey),
    [LS_NLA_TYPE_QOS_CLASS] = FIELD(qos_class),
};

struct reply {
    struct nlmsghdr header;
    struct nlattr attribute;
    struct ib_path_rec_data data;
};

_Static_assert(sizeof(struct reply) == IBWAY_KERNEL_REPLY_SIZE, "a reply has no padding");
_Static_assert(LS_DEVICE_NAME_MAX == IBWAY_KERNEL_DEVICE_SIZE, "a device's name fits");

static size_t at_most(size_t size, size_t limit)
{
    return size < limit ? size : limit;
}

static bool decode_attribute(struct ibway_path *hint, unsigned flagged_type, const uint8_t *value,
                             size_t size)
{
    unsigned type = flagged_type & RDMA_NLA_TYPE_MASK;

    if (type >= sizeof(fields) / sizeof(*fields) || !fields[type].size)
        return !(flagged_type & RDMA_NLA_F_MANDATORY);
    if (size != fields[type].size)
        return false;
    memcpy((uint8_t *)hint + fields[type].offset, value, size);
    return true;
}

static bool decode_attributes(struct ibway_path *hint, const uint8_t *bytes, size_t size)
{
    struct nlattr attribute;

    for (size_t at = 0; at < size; at += PADDED(attribute.nla_len)) {
        if (size - at < sizeof(attribute))
            return false;
        memcpy(&attribute, bytes + at, sizeof(attribute));
        if (attribute.nla_len < sizeof(attribute) || attribute.nla_len > size - at ||
            !decode_attribute(hint, attribute.nla_type, bytes + at + sizeof(attribute),
                              attribute.nla_len - sizeof(attribute)))
            return false;
    }
    return true;
}

static bool decode_resolve(struct ibway_kernel_request *request, const uint8_t *bytes, size_t size)
{
    struct rdma_ls_resolve_header header;
    struct ibway_path hint = {0};

    if (size < PADDED(sizeof(header)))
        return false;
    memcpy(&header, bytes, sizeof(header));
    if (header.path_use >= LS_RESOLVE_PATH_USE_MAX ||
        !decode_attributes(&hint, bytes + PADDED(sizeof(header)), size - PADDED(sizeof(header))) ||
        ibway_gid_is_zero(&hint.dgid) || hint.qos_class > MAX_QOS_CLASS)
        return false;
    /* Older kernels copy whatever follows the name's NUL. */
    for (size_t i = 0; i < LS_DEVICE_NAME_MAX && header.device_name[i]; i++)
        request->device[i] = (char)header.device_name[i];
    request->port = header.port_num;
    request->ticket.one_way = header.path_use == LS_RESOLVE_PATH_USE_UNIDIRECTIONAL;
    request->hint = hint;
    return true;
}

size_t ibway_kernel_decode(struct ibway_kernel_request *request, const uint8_t *bytes, size_t size)
{
    struct nlmsghdr header;

    *request = (struct ibway_kernel_request){.verdict = IBWAY_KERNEL_IGNORE};
    if (size < sizeof(header))
        return 0;
    memcpy(&header, bytes, sizeof(header));
    if (header.nlmsg_len < sizeof(header))
        return 0;
    request->ticket.sequence = header.nlmsg_seq;
    request->ticket.type = header.nlmsg_type;
    if (RDMA_NL_GET_CLIENT(header.nlmsg_type) == RDMA_NL_LS && header.nlmsg_flags & NLM_F_REQUEST) {
        bool understood =
            RDMA_NL_GET_OP(header.nlmsg_type) == RDMA_NL_LS_OP_RESOLVE &&
            header.nlmsg_len <= size &&
            decode_resolve(request, bytes + sizeof(header), header.nlmsg_len - sizeof(header));

        request->verdict = understood ? IBWAY_KERNEL_RESOLVE : IBWAY_KERNEL_REFUSE;
    }
    return at_most(PADDED(header.nlmsg_len), size);
}

size_t ibway_kernel_encode_reply(const struct ibway_kernel_ticket *ticket,
                                 const struct ibway_path *path,
                                 uint8_t bytes[IBWAY_KERNEL_REPLY_SIZE])
{
    struct reply reply = {
        .header.nlmsg_len = path ? sizeof(reply) : sizeof(reply.header),
        .header.nlmsg_type = ticket->type,
        .header.nlmsg_flags = path ? 0 : RDMA_NL_LS_F_ERR,
        .header.nlmsg_seq = ticket->sequence,
        .attribute.nla_len = sizeof(reply.attribute) + sizeof(reply.data),
        .attribute.nla_type = LS_NLA_TYPE_PATH_RECORD,
        /* Without the flags that it looks for, the kernel fails the query and asks no SA. */
        .data.flags = ticket->one_way ? IB_PATH_PRIMARY | IB_PATH_OUTBOUND
                                      : IB_PATH_PRIMARY | IB_PATH_GMP | IB_PATH_BIDIRECTIONAL,
    };

    if (path)
        ibway_path_encode(path, (uint8_t *)reply.data.path_rec);
    memcpy(bytes, &reply, reply.header.nlmsg_len);
    return reply.header.nlmsg_len;
}
