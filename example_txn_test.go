package mq_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/storage/memstore"
)

// A checker may answer rollback only once the local commit has become impossible. Finding no row is not
// enough, since the commit may still be on its way. So both insert the TxID under a unique key, and the
// first insert decides. For a SQL database, use package sqltx instead.
func ExampleProducer_SendTx() {
	ctx := context.Background()
	broker := must(mq.OpenStore(memstore.New(), nil))
	defer broker.Close()

	// This stands for a table whose primary key is the TxID. Insert returns the row that is there afterwards.
	var outcomes sync.Map
	insert := func(id mq.TxID, s mq.TxState) mq.TxState {
		row, _ := outcomes.LoadOrStore(id, s)
		return row.(mq.TxState)
	}
	checked := make(chan mq.TxID, 1)
	producer := broker.NewProducer(&mq.ProducerOptions{
		TxGroup: "checkout", FirstCheck: time.Millisecond,
		Checker: func(_ context.Context, tx mq.PendingTx) (mq.TxState, error) {
			state := insert(tx.ID, mq.TxRollback)
			checked <- tx.ID
			return state, nil
		},
	})

	state := must(producer.SendTx(ctx, func(_ context.Context, tx mq.PendingTx) (mq.TxState, error) {
		return insert(tx.ID, mq.TxCommit), nil // in the same commit as the order
	}, mq.Message{Topic: "orders", Body: []byte("order 17")}))
	fmt.Println("order 17:", state)

	// This local commit times out, and reaches the database only after the check.
	state, err := producer.SendTx(ctx, func(context.Context, mq.PendingTx) (mq.TxState, error) {
		return mq.TxUnknown, errors.New("timeout")
	}, mq.Message{Topic: "orders", Body: []byte("order 18")})
	fmt.Println("order 18:", state, "after a", err)
	fmt.Println("its late commit finds:", insert(<-checked, mq.TxCommit))

	for r, err := range broker.Browse(ctx, "orders", nil) {
		check(err)
		fmt.Println("published:", string(r.Body))
	}
	// Output:
	// order 17: commit
	// order 18: unknown after a timeout
	// its late commit finds: rollback
	// published: order 17
}

// A transaction that its checker cannot decide can be resolved by hand.
func ExampleBroker_ResolveTx() {
	ctx := context.Background()
	broker := must(mq.OpenStore(memstore.New(), nil))
	defer broker.Close()
	producer := broker.NewProducer(&mq.ProducerOptions{
		TxGroup: "checkout",
		Checker: func(context.Context, mq.PendingTx) (mq.TxState, error) { return mq.TxUnknown, nil },
	})
	tx := must(producer.Prepare(ctx, mq.Message{Topic: "orders"}, mq.Message{Topic: "invoices"}))

	for pending, err := range broker.PendingTxs(ctx) {
		check(err)
		fmt.Println(pending.TxGroup, "has", len(pending.Messages), "half messages")
		check(broker.ResolveTx(ctx, pending.ID, mq.TxRollback))
	}
	fmt.Println("the first verdict stands:", errors.Is(tx.Commit(ctx), mq.ErrConflict))
	// Output:
	// checkout has 2 half messages
	// the first verdict stands: true
}

// The invoice is stored if, and only if, the order is acked.
func ExampleDelivery_SendOnAck() {
	ctx := context.Background()
	broker := must(mq.OpenStore(memstore.New(), nil))
	defer broker.Close()
	must(broker.NewProducer(nil).Send(ctx, mq.Message{Topic: "orders", Body: []byte("order 17")}))

	consumer := must(broker.NewSimpleConsumer(ctx, "billing", mq.Subscription{Topic: "orders"}, nil))
	for _, d := range must(consumer.Receive(ctx, nil)) {
		d.SendOnAck(mq.Message{Topic: "invoices", Body: fmt.Appendf(nil, "invoice for %s", d.Body)})
		check(consumer.Ack(ctx, d))
	}
	for r, err := range broker.Browse(ctx, "invoices", nil) {
		check(err)
		fmt.Println(string(r.Body))
	}
	// Output: invoice for order 17
}
