// Command pocketmq serves, inspects and repairs PocketMQ brokers. Run "pocketmq help" for its commands.
package main

import (
	"os"

	"github.com/pocketmq/mq/internal/cli"
)

func main() { os.Exit(cli.Main()) }
