/* OpenSM makes no use of some values in a QoS policy, yet drops the policy if one is malformed. */
#ifndef IBWAY_POLICY_QOS_UNUSED_H
#define IBWAY_POLICY_QOS_UNUSED_H

enum qos_form { FORM_NAMES, FORM_NUMBER, FORM_RANGES, FORM_PORTS, FORM_WEIGHTS, FORM_VLS };

/* Returns NULL if the value has the form, and otherwise the form in words. */
const char *qos_form_lacked(enum qos_form form, const char *value);

#endif
