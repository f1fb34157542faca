package system

import (
	"context"
	"net"
	"time"
)

// FreeAddrs returns loopback addresses that nothing listens on, for nodes that have to know one another's.
func FreeAddrs(n int) (addrs []*net.TCPAddr, err error) {
	for range n {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer l.Close()
		addrs = append(addrs, l.Addr().(*net.TCPAddr))
	}
	return addrs, nil
}

// AwaitReady polls for up to a minute, and returns the last error.
func AwaitReady(ctx context.Context, ready func() error) (err error) {
	for range 3000 {
		err = ready()
		if err == nil || ctx.Err() != nil {
			break
		}
		time.Sleep(20 * time.Millisecond)
	}
	return err
}
