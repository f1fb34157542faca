package record_test

import (
	"testing"

	"github.com/pocketmq/mq/internal/format/record"
)

var (
	orderKeys       = []string{"order-1041"}
	orderProperties = map[string]string{"region": "eu", "amount": "129.50", "traceparent": "00-4bf92f3577b34da6-00f067aa0ba902b7-01"}
)

func orderHead() record.Payload {
	return record.Header{Group: "customer-7", Tag: "paid", Keys: orderKeys, Properties: orderProperties, DedupKey: "order-1041-paid"}.Encode()
}

func BenchmarkEncodeHead(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		orderHead()
	}
}

func BenchmarkDecode(b *testing.B) {
	p := append(orderHead(), make([]byte, 256)...)
	b.ReportAllocs()
	for b.Loop() {
		h := p.Header()
		n := len(h.Keys) + len(h.Properties)
		if n != len(orderKeys)+len(orderProperties) {
			b.Fatalf("decoded %d keys and properties", n)
		}
	}
}

func BenchmarkIDText(b *testing.B) {
	id, buf := record.NewID(0xa1b2c3d4e5f6, 7, 1041), make([]byte, 0, record.IDLength)
	b.ReportAllocs()
	for b.Loop() {
		id.AppendTo(buf)
	}
}
