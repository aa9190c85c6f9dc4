#include "multicast.h"

#include "queue_pair.h"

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

static int attach_mcast(struct ib_qp *qp, union ib_gid *mgid, u16 mlid) {
    struct iblab_adapter *adapter = adapter_of(qp->device);

    guard(spinlock_irqsave)(&adapter->lock);
    if (find_attachment(qp, mgid, mlid)) {
        return 0;
    }
    if (adapter->attachment_count == IBLAB_MAX_ATTACHMENTS) {
        return -ENOMEM;
    }
    struct iblab_attachment *attachment = kmalloc(sizeof(*attachment), GFP_ATOMIC);
    if (!attachment) {
        return -ENOMEM;
    }
    *attachment = (struct iblab_attachment){.qp = qp_of(qp), .mgid = *mgid, .mlid = mlid};
    list_add_tail(&attachment->link, &adapter->attachments);
    adapter->attachment_count++;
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
    adapter->attachment_count--;
    kfree(attachment);
    return 0;
}

const struct ib_device_ops iblab_multicast_ops = {
    .attach_mcast = attach_mcast,
    .detach_mcast = detach_mcast,
};
