/* Everything that is not emulated. Left to the real libraries, it would crash on our objects. */
#include "sim/live/protocol.h"

/*
 * These ignore their arguments, so they are defined without them, which is why this file does not
 * include the headers that declare them. Each gives its library's own kind of failure.
 */
int refuse(const char *what);

#define REFUSE(type, name, result) \
    __attribute__((visibility("default"))) type name(void); \
    type name(void) \
    { \
        refuse(#name); \
        return result; \
    }

REFUSE(void *, ibv_create_srq, NULL)
REFUSE(void *, ibv_import_device, NULL)
REFUSE(void *, ibv_import_dm, NULL)
REFUSE(void *, ibv_import_mr, NULL)
REFUSE(void *, ibv_import_pd, NULL)
REFUSE(void *, ibv_qp_to_qp_ex, NULL)
REFUSE(void *, ibv_reg_dmabuf_mr, NULL)
REFUSE(int, ibv_query_ece, EOPNOTSUPP)
REFUSE(int, ibv_query_qp_data_in_order, 0)
REFUSE(int, ibv_rereg_mr, -1)
REFUSE(int, ibv_resolve_eth_l2_from_gid, -EOPNOTSUPP)
REFUSE(int, ibv_set_ece, EOPNOTSUPP)

REFUSE(void *, umad_get_ca_device_list, NULL)
REFUSE(int, umad_get_ca, -EOPNOTSUPP)
REFUSE(int, umad_get_ca_portguids, -EOPNOTSUPP)
REFUSE(int, umad_get_cas_names, -EOPNOTSUPP)
REFUSE(int, umad_get_issm_path, -EOPNOTSUPP)
REFUSE(int, umad_get_port, -EOPNOTSUPP)
REFUSE(int, umad_open_smi_port, -EOPNOTSUPP)
REFUSE(int, umad_register_oui, -EOPNOTSUPP)
