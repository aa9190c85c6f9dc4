#include "multicast.h"

#include "queue_pair.h"
#include "user_limits.h"

static struct iblab_attachment *find_attachment(struct ib_qp *qp, const union ib_gid *mgid, u16 mlid) {
    struct iblab_attachment *attachment;
    list_for_each_entry (attachment, &adapter_of(qp->device)->attachments, link) {
        if (attachment->qp == qp_of(qp) && attachment->mlid == mlid &&
            memcmp(&attachment->mgid, mgid, sizeof(*mgid)) == 0) {
            return attachment;
        }
    }
    return NULL;
}

static u32 users_in_group(const struct iblab_adapter *adapter, const union ib_gid *mgid) {
    const struct iblab_attachment *attachment;
    u32 count = 0;

    list_for_each_entry (attachment, &adapter->attachments, link) {
        count += iblab_qp_is_users(attachment->qp) && memcmp(&attachment->mgid, mgid, sizeof(*mgid)) == 0;
    }
    return count;
}

static bool admits_user(const struct iblab_adapter *adapter, const union ib_gid *mgid) {
    const u32 members = users_in_group(adapter, mgid);
    return adapter->counters[IBLAB_LIVE_USER_ATTACHMENTS] < iblab_limits.max_total_mcast_qp_attach &&
           members < iblab_limits.max_mcast_qp_attach &&
           (members > 0 || adapter->counters[IBLAB_LIVE_USER_GROUPS] < iblab_limits.max_mcast_grp);
}

// `change` is 1 or -1. The attachment is not in the list meanwhile.
static void account(struct iblab_adapter *adapter, const struct iblab_attachment *attachment, int change) {
    adapter->counters[IBLAB_LIVE_ATTACHMENTS] += change;
    if (iblab_qp_is_users(attachment->qp)) {
        adapter->counters[IBLAB_LIVE_USER_ATTACHMENTS] += change;
        adapter->counters[IBLAB_LIVE_USER_GROUPS] += users_in_group(adapter, &attachment->mgid) ? 0 : change;
    }
}

static int attach_mcast(struct ib_qp *qp, union ib_gid *mgid, u16 mlid) {
    struct iblab_adapter *adapter = adapter_of(qp->device);

    guard(spinlock_irqsave)(&adapter->lock);
    if (iblab_qp_is_dead(qp_of(qp))) {
        return -EIO;
    }
    if (find_attachment(qp, mgid, mlid)) {
        return 0;
    }
    if (iblab_qp_is_users(qp_of(qp)) ? !admits_user(adapter, mgid)
                                     : adapter->counters[IBLAB_LIVE_ATTACHMENTS] >= IBLAB_MAX_ATTACHMENTS) {
        return -ENOMEM;
    }
    struct iblab_attachment *attachment = kmalloc(sizeof(*attachment), GFP_ATOMIC);
    if (!attachment) {
        return -ENOMEM;
    }
    *attachment = (struct iblab_attachment){.qp = qp_of(qp), .mgid = *mgid, .mlid = mlid};
    account(adapter, attachment, 1);
    list_add_tail(&attachment->link, &adapter->attachments);
    return 0;
}

// The core refuses to destroy a queue pair that is still attached.
static int detach_mcast(struct ib_qp *qp, union ib_gid *mgid, u16 mlid) {
    struct iblab_adapter *adapter = adapter_of(qp->device);

    guard(spinlock_irqsave)(&adapter->lock);
    struct iblab_attachment *attachment = find_attachment(qp, mgid, mlid);
    if (!attachment) {
        return -EINVAL;
    }
    list_del(&attachment->link);
    account(adapter, attachment, -1);
    kfree(attachment);
    return 0;
}

const struct ib_device_ops iblab_multicast_ops = {
    .attach_mcast = attach_mcast,
    .detach_mcast = detach_mcast,
};
