package dedup_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/pocketmq/mq/dedup"
	"github.com/pocketmq/mq/storage/memstore"
)

// A key is remembered across a restart.
func Example() {
	dir, err := os.MkdirTemp("", "guard")
	if err != nil {
		log.Fatal(err)
	}
	for range 2 {
		guard, err := dedup.Open(dir, &dedup.Options{Window: time.Hour})
		if err != nil {
			log.Fatal(err)
		}
		ran, err := guard.Do(context.Background(), "welcome/user-7", func(context.Context) error {
			fmt.Println("sending the mail")
			return nil
		})
		fmt.Println(ran, err)
		if err := guard.Close(); err != nil {
			log.Fatal(err)
		}
	}
	os.RemoveAll(dir)
	// Output:
	// sending the mail
	// true <nil>
	// false <nil>
}

// A failure leaves no mark, so the retry runs.
func ExampleGuard_Do() {
	guard, err := dedup.OpenStore(memstore.New(), nil)
	if err != nil {
		log.Fatal(err)
	}
	defer guard.Close()

	for _, outcome := range []error{errors.New("the bank is down"), nil, nil} {
		fmt.Println(guard.Do(context.Background(), "charge/order-42", func(context.Context) error { return outcome }))
	}
	s := guard.Stats()
	fmt.Println(s.Failed, "failed,", s.Succeeded, "succeeded,", s.Duplicates, "duplicate")
	// Output:
	// true the bank is down
	// true <nil>
	// false <nil>
	// 1 failed, 1 succeeded, 1 duplicate
}

func ExampleGuard_Forget() {
	guard, err := dedup.OpenStore(memstore.New(), nil)
	if err != nil {
		log.Fatal(err)
	}
	defer guard.Close()
	ctx := context.Background()

	fmt.Println(guard.Do(ctx, "report/may", func(context.Context) error { return nil }))
	fmt.Println(guard.Seen(ctx, "report/may"))
	fmt.Println(guard.Forget(ctx, "report/may"))
	fmt.Println(guard.Seen(ctx, "report/may"))
	// Output:
	// true <nil>
	// true <nil>
	// <nil>
	// false <nil>
}

// The loop of a simple or pull consumer names its group, and so can an operator's tool.
func ExampleWithGroup() {
	guard, err := dedup.OpenStore(memstore.New(), nil)
	if err != nil {
		log.Fatal(err)
	}
	defer guard.Close()

	for _, group := range []string{"billing", "shipping", "billing"} {
		ctx := dedup.WithGroup(context.Background(), group)
		ran, err := guard.Do(ctx, "order-42", func(context.Context) error { return nil })
		fmt.Println(group, ran, err)
	}
	// Output:
	// billing true <nil>
	// shipping true <nil>
	// billing false <nil>
}
