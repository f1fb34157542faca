package jobs_test

import (
	"context"
	"fmt"
	"log"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/jobs"
	"github.com/pocketmq/mq/storage/memstore"
)

type Mail struct{ To string }

var SendMail = jobs.Kind[Mail]{Name: "mail", MaxAttempts: 5}

func run(ctx context.Context, b *mq.Broker) error {
	client := jobs.NewClient(b)
	if _, err := SendMail.Enqueue(ctx, client, Mail{To: "ann@example.com"}, nil); err != nil {
		return err
	}

	ctx, stop := context.WithCancel(ctx)
	workers := jobs.NewWorkers(client, nil)
	jobs.Handle(workers, SendMail, func(_ context.Context, j *jobs.Job[Mail]) error {
		fmt.Println("mail to", j.Args.To)
		stop()     // a service would keep running
		return nil // nil finishes the job, and an error has it retried
	})
	return workers.Run(ctx)
}

func Example() {
	b, err := mq.OpenStore(memstore.New(), nil)
	if err != nil {
		log.Fatal(err)
	}
	defer b.Close()
	if err := run(context.Background(), b); err != nil {
		fmt.Println(err)
	}
	// Output: mail to ann@example.com
}
