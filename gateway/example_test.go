package gateway_test

import (
	"fmt"
	"log"
	"net"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/gateway"
	"github.com/pocketmq/mq/storage/memstore"
)

func ExampleListen() {
	b, err := mq.OpenStore(memstore.New(), nil)
	if err != nil {
		log.Panic(err)
	}
	defer b.Close()

	s, err := gateway.Listen(b, "127.0.0.1:0", &gateway.Options{Credentials: map[string]string{"shop": "sesame"}})
	if err != nil {
		log.Panic(err)
	}
	defer s.Close()

	// Give s.Addr() to a 4.x client as its name server, or to a 5.x client as its endpoint.
	host, _, _ := net.SplitHostPort(s.Addr())
	fmt.Println(host)
	// Output: 127.0.0.1
}
