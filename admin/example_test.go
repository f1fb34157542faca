package admin_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/admin"
	"github.com/pocketmq/mq/storage/memstore"
)

func ExampleNewHandler() {
	b, err := mq.OpenStore(memstore.New(), nil)
	if err != nil {
		log.Fatal(err)
	}
	dashboard, err := admin.NewHandler(b, nil) // read-only
	if err != nil {
		log.Fatal(err)
	}
	defer b.Close()
	if _, err := b.DeclareTopic(context.Background(), "orders", nil); err != nil {
		log.Panic(err)
	}
	mux := http.NewServeMux()
	mux.Handle("/ops/mq/", dashboard)

	for _, method := range []string{http.MethodGet, http.MethodPost} {
		w := httptest.NewRecorder()
		mux.ServeHTTP(w, httptest.NewRequest(method, "http://localhost/ops/mq/send?topic=orders", nil))
		fmt.Println(method, http.StatusText(w.Code))
	}
	// Output:
	// GET OK
	// POST Forbidden
}
