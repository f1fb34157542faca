package remoting

import (
	"cmp"
	"context"
	"strconv"
	"time"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
	"github.com/pocketmq/mq/internal/format/record"
	"github.com/pocketmq/mq/internal/rocketmq"
	"github.com/pocketmq/mq/mqtype"
)

// maxProducerGroupName is RocketMQ's limit.
const maxProducerGroupName = 255

// isHalf is false for a committed message that a consumer sends on. Its client marks that as half again, but names no
// producer group, and will never end the transaction.
func isHalf(sysFlag int, properties map[string]string) bool {
	marked, _ := strconv.ParseBool(properties[propHalf])
	forwarded := properties[propTransactionID] != "" && properties[propProducerGroup] == ""
	return (marked || sysFlag&txBits == flagPrepared) && !forwarded
}

func (c *conn) prepare(ctx context.Context, r *request, half []backend.Outgoing, properties map[string]string) (command, error) {
	spec := rocketmq.TxSpec(r.text("producerGroup"), r.duration(properties, propFirstCheck, time.Second))
	if r.err != nil {
		return command{}, r.err
	}
	if err := c.startChecking(spec.Group); err != nil { // its next heartbeat may be 30 s away
		return command{}, err
	}
	tx, err := c.host.Prepare(ctx, spec, half)
	if err != nil {
		return command{}, err
	}
	response := receipt(offsetID(c.storeHost, unplaced), r.intOr("queueId", 0), backend.Unplaced)
	response.Fields["transactionId"] = cmp.Or(properties[propID], tx.ID.String())
	return response, nil
}

var verdicts = map[int]mqtype.TxState{0: mqtype.TxUnknown, flagCommit: mqtype.TxCommit, flagRollback: mqtype.TxRollback}

func (c *conn) endTransaction(ctx context.Context, r *request) (command, error) {
	id, verdict := cmp.Or(r.Fields["transactionId"], r.Fields["msgId"]), r.int("commitOrRollback")
	state, known := verdicts[verdict]
	switch {
	case r.err != nil:
		return command{}, r.err
	case id == "":
		return command{}, errs.Invalid("the request has neither transactionId nor msgId")
	case !known:
		return command{}, errs.Invalid("commitOrRollback is %d; it must be 0, %d or %d", verdict, flagCommit, flagRollback)
	}
	if err := c.host.Checks.End(ctx, record.IDFor(id), state); err != nil {
		return command{}, codedError{codeError, err}
	}
	return command{}, nil
}

// startChecking has the client answer checks for a producer group.
func (c *conn) startChecking(group string) error {
	switch {
	case c.producers[group] != nil:
	case group == "" || len(group) > maxProducerGroupName:
		return errs.Invalid("producer group name %.40q has %d bytes; it needs 1 to %d", group, len(group), maxProducerGroupName)
	case len(c.producers) >= maxGroups:
		return tooMany("producer groups on one connection", maxGroups)
	default:
		c.producers[group] = c.host.Checks.Join(group, c.sendCheck)
	}
	return nil
}

func (c *conn) stopChecking(group string) {
	if leave := c.producers[group]; leave != nil {
		leave()
		delete(c.producers, group)
	}
}

// sendCheck shows the client a transaction's first message. Only the Go API makes transactions of several.
func (c *conn) sendCheck(_ context.Context, tx backend.PendingTx) error {
	if len(tx.Messages) == 0 {
		return errs.Invalid("the transaction has no message")
	}
	m := &tx.Messages[0]
	properties := appendProperty(propertiesOf(m), propProducerGroup, tx.Group)
	if !m.Payload.Client().Half {
		properties = appendProperty(properties, propHalf, "true")
	}
	properties = appendProperty(properties, "TRANSACTION_CHECK_TIMES", decimal(tx.Checks))
	return c.notify(reqCheckTransaction, fields{
		"commitLogOffset": decimal(int64(unplaced)), "tranStateTableOffset": "0", "offsetMsgId": offsetID(c.storeHost, unplaced),
		"msgId": rocketmq.MessageID(m), "transactionId": cmp.Or(m.Payload.Client().ID, tx.ID.String()), "topic": m.Topic,
	}, appendMessage(nil, m, m.Queue, c.storeHost, unplaced, properties))
}
