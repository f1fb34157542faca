package remote_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/remote"
	"github.com/pocketmq/mq/storage/memstore"
)

func Example() {
	// The service that has the broker:
	served, err := mq.OpenStore(memstore.New(), nil)
	if err != nil {
		log.Panic(err)
	}
	defer served.Close()
	api, err := remote.NewHandler(served, &remote.HandlerOptions{Token: "sesame"})
	if err != nil {
		log.Panic(err)
	}
	mux := http.NewServeMux()
	mux.Handle("/mq/", api)
	server := httptest.NewServer(mux)
	defer server.Close()

	// Another process:
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	b, err := remote.Dial(ctx, server.URL+"/mq", &remote.Options{Token: "sesame"})
	if err != nil {
		log.Panic(err)
	}
	defer b.Close()
	if _, err := b.NewProducer(nil).Send(ctx, mq.Message{Topic: "orders", Body: []byte("paid")}); err != nil {
		log.Panic(err)
	}
	c, err := b.NewPushConsumer(ctx, "billing", mq.Subscription{Topic: "orders"}, nil)
	if err != nil {
		log.Panic(err)
	}
	err = c.Run(ctx, func(_ context.Context, d *mq.Delivery) error {
		fmt.Printf("%s, attempt %d\n", d.Body, d.Attempt)
		stop()
		return nil
	})
	fmt.Println(err)
	// Output:
	// paid, attempt 1
	// <nil>
}
