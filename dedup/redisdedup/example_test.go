package redisdedup_test

import (
	"context"
	"fmt"
	"log"

	"github.com/redis/go-redis/v9"

	"github.com/pocketmq/mq/dedup/redisdedup"
)

// An order that is delivered twice, perhaps to two processes, causes one mail. The example needs a Redis server.
func Example() {
	client := redis.NewClient(&redis.Options{Addr: "localhost:6379"})
	defer client.Close()
	guard, err := redisdedup.New(client, nil)
	if err != nil {
		log.Print(err)
		return
	}

	ctx := redisdedup.WithGroup(context.Background(), "mail") // A push handler's context already names its group.
	for range 2 {
		ran, err := guard.Do(ctx, "order-17", func(context.Context) error {
			fmt.Println("sending the mail")
			return nil
		})
		fmt.Println(ran, err)
	}
}
