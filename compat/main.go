// Command compat brings the listings of PocketMQ's promised surface up to date. Its tests fail if the code
// differs from them. See docs/compatibility.md.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
)

// The product's module, and its directory as seen from this one.
const (
	module = "github.com/pocketmq/mq"
	root   = ".."
)

var listings = []listing{
	{"api.txt", apiFeatures},
	{"commands.txt", commandFeatures},
	{"http.txt", httpFeatures},
	{"metrics.txt", metricFeatures},
	{"schema.txt", schemaFeatures},
}

func main() {
	unreleased := flag.Bool("unreleased", false, "also drop and change lines; only for what no release has had")
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "compat: unexpected argument %q\n", flag.Arg(0))
		os.Exit(2)
	}
	var err error
	for _, l := range listings {
		err = errors.Join(err, l.update(*unreleased))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
