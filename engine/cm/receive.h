/* Where packets enter the connection manager. */
#ifndef IBWAY_CM_RECEIVE_H
#define IBWAY_CM_RECEIVE_H

#include <ibway/cm.h>

/* Takes any bytes. What is malformed, unmatched or out of turn is counted and dropped. */
void cm_receive(struct ibway_cm *cm, const struct ibway_cm_input *input);

#endif
