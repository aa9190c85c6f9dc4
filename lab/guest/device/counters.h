// The port's hw_counters. Those with "bad" in their names are somebody's fault; the others occur on a sound fabric.
// Those named "live" are gauges.
#pragma once

#include <rdma/ib_verbs.h>

#define IBLAB_COUNTERS(X)                                       \
    X(RX_DELIVERED, "rx_delivered")                             \
    X(RX_PORT_DOWN, "rx_port_down")                             \
    X(RX_NOT_ATTACHED, "rx_not_attached")                       \
    X(RX_QP_NOT_READY, "rx_qp_not_ready")                       \
    X(RX_NO_BUFFER, "rx_no_buffer")                             \
    X(RX_BAD_LENGTH, "rx_bad_length")                           \
    X(RX_BAD_VCRC, "rx_bad_vcrc")                               \
    X(RX_BAD_ICRC, "rx_bad_icrc")                               \
    X(RX_BAD_HEADER, "rx_bad_header")                           \
    X(RX_BAD_DLID, "rx_bad_dlid")                               \
    X(RX_BAD_DGID, "rx_bad_dgid")                               \
    X(RX_BAD_MULTICAST, "rx_bad_multicast")                     \
    X(RX_BAD_MLID, "rx_bad_mlid")                               \
    X(RX_BAD_QPN, "rx_bad_qpn")                                 \
    X(RX_BAD_OPCODE, "rx_bad_opcode")                           \
    X(RX_BAD_PKEY, "rx_bad_pkey")                               \
    X(RX_BAD_QKEY, "rx_bad_qkey")                               \
    X(RX_BAD_MTU, "rx_bad_mtu")                                 \
    X(RX_BAD_MAD_SIZE, "rx_bad_mad_size")                       \
    X(RX_BAD_BUFFER, "rx_bad_buffer")                           \
    X(RX_BAD_STATUS, "rx_bad_status")                           \
    X(RX_RC_PACKETS, "rx_rc_packets")                           \
    X(RX_RC_MESSAGES, "rx_rc_messages")                         \
    X(RX_RC_DUPLICATES, "rx_rc_duplicates")                     \
    X(RX_RC_OUT_OF_SEQUENCE, "rx_rc_out_of_sequence")           \
    X(RX_RC_NO_BUFFER, "rx_rc_no_buffer")                       \
    X(RX_RC_NO_QP, "rx_rc_no_qp")                               \
    X(RX_RC_ACKS, "rx_rc_acks")                                 \
    X(RX_RC_STALE_ACKS, "rx_rc_stale_acks")                     \
    X(RX_RC_SEQUENCE_NAKS, "rx_rc_sequence_naks")               \
    X(RX_RC_RNR_NAKS, "rx_rc_rnr_naks")                         \
    X(RX_RC_FATAL_NAKS, "rx_rc_fatal_naks")                     \
    X(RX_BAD_RC_SLID, "rx_bad_rc_slid")                         \
    X(RX_BAD_RC_SGID, "rx_bad_rc_sgid")                         \
    X(RX_BAD_RC_TO_INITIATOR, "rx_bad_rc_to_initiator")         \
    X(RX_BAD_RC_UNSUPPORTED, "rx_bad_rc_unsupported")           \
    X(RX_BAD_RC_ORDER, "rx_bad_rc_order")                       \
    X(RX_BAD_RC_LENGTH, "rx_bad_rc_length")                     \
    X(RX_BAD_RC_RESPONSE, "rx_bad_rc_response")                 \
    X(RX_BAD_RC_ACK_PSN, "rx_bad_rc_ack_psn")                   \
    X(RX_BAD_RC_MSN, "rx_bad_rc_msn")                           \
    X(TX_SENT, "tx_sent")                                       \
    X(TX_PORT_DOWN, "tx_port_down")                             \
    X(TX_NO_PKEY, "tx_no_pkey")                                 \
    X(TX_QUEUE_FULL, "tx_queue_full")                           \
    X(TX_BAD_ADDRESS_HANDLE, "tx_bad_address_handle")           \
    X(TX_BAD_BUFFER, "tx_bad_buffer")                           \
    X(TX_BAD_MTU, "tx_bad_mtu")                                 \
    X(TX_BAD_REQUEST, "tx_bad_request")                         \
    X(TX_BAD_STATE, "tx_bad_state")                             \
    X(TX_QP1, "tx_qp1")                                         \
    X(TX_RC_PACKETS, "tx_rc_packets")                           \
    X(TX_RC_MESSAGES, "tx_rc_messages")                         \
    X(TX_RC_RETRANSMISSIONS, "tx_rc_retransmissions")           \
    X(TX_RC_TIMEOUTS, "tx_rc_timeouts")                         \
    X(TX_RC_RETRIES_EXCEEDED, "tx_rc_retries_exceeded")         \
    X(TX_RC_RNR_RETRIES_EXCEEDED, "tx_rc_rnr_retries_exceeded") \
    X(TX_RC_ACKS, "tx_rc_acks")                                 \
    X(TX_RC_NAKS, "tx_rc_naks")                                 \
    X(CQ_BAD_OVERFLOW, "cq_bad_overflow")                       \
    X(WIRE_DROPPED, "wire_dropped")                             \
    X(USER_SENDS, "user_sends")                                 \
    X(USER_SENDS_INLINE, "user_sends_inline")                   \
    X(USER_SENDS_SIGNALLED, "user_sends_signalled")             \
    X(USER_DOORBELLS, "user_doorbells")                         \
    X(USER_REGISTRATIONS, "user_registrations")                 \
    X(LIVE_USER_AHS, "live_user_ahs")                           \
    X(LIVE_USER_CQS, "live_user_cqs")                           \
    X(LIVE_USER_QPS, "live_user_qps")                           \
    X(LIVE_USER_MRS, "live_user_mrs")                           \
    X(LIVE_USER_GROUPS, "live_user_groups")                     \
    X(LIVE_USER_ATTACHMENTS, "live_user_attachments")           \
    X(LIVE_USER_RC_QPS, "live_user_rc_qps")                     \
    X(LIVE_USER_SRQS, "live_user_srqs")                         \
    X(LIVE_KERNEL_RC_QPS, "live_kernel_rc_qps")                 \
    X(LIVE_KERNEL_SRQS, "live_kernel_srqs")                     \
    X(LIVE_ATTACHMENTS, "live_attachments")                     \
    X(INJECTED_FAILURES, "injected_failures")                   \
    X(EVENT_PORT_ERR, "event_port_error")                       \
    X(EVENT_PORT_ACTIVE, "event_port_active")                   \
    X(EVENT_GID_CHANGE, "event_gid_change")                     \
    X(EVENT_PKEY_CHANGE, "event_pkey_change")                   \
    X(EVENT_SM_CHANGE, "event_sm_change")                       \
    X(EVENT_LID_CHANGE, "event_lid_change")                     \
    X(EVENT_CLIENT_REREGISTER, "event_client_reregister")

#define IBLAB_COUNTER_CONSTANT(constant, text) IBLAB_##constant,
enum iblab_counter { IBLAB_COUNTERS(IBLAB_COUNTER_CONSTANT) IBLAB_COUNTER_COUNT };

extern const struct ib_device_ops iblab_counter_ops;
