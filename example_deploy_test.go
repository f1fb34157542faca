package mq_test

import (
	"fmt"
	"os"
	"time"

	"github.com/pocketmq/mq"
)

// In a deploy, the new process may start before the old one has closed the directory.
func ExampleOptions_waitForLock() {
	dir := must(os.MkdirTemp("", "orders"))
	defer os.RemoveAll(dir)
	old := must(mq.Open(dir, nil))
	go old.Close()

	broker := must(mq.Open(dir, &mq.Options{WaitForLock: time.Minute}))
	defer broker.Close()
	fmt.Println("the old one:", old.Err())
	// Output: the old one: the broker is closed
}
