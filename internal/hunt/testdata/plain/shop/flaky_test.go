package shop

import (
	"sync/atomic"
	"testing"
	"time"
)

// hope is nearly always enough.
const hope = 100 * time.Millisecond

func TestSum(t *testing.T) {
	l := Open(t.Context())
	eventually(t, l.IsOpen)
	l.Sell(3)
	time.Sleep(hope)
	if sum := l.Sum(); sum != 3 {
		t.Errorf("the sum is %d", sum) // cause: early-assertion // change: TestSum
	}
}

func TestSell(t *testing.T) {
	l := Open(t.Context())
	time.Sleep(hope)
	l.Sell(3) // change: TestSell
	if !soon(time.Second, func() bool { return l.Sum() == 3 }) {
		t.Error("the sale is lost") // cause: early-action
	}
}

func TestOffer(t *testing.T) {
	var expired atomic.Bool
	go func() {
		time.Sleep(hope)
		expired.Store(true)
	}()
	if expired.Load() {
		t.Error("the offer has expired") // cause: missed-state // change: TestOffer
	}
}

func TestDelivery(t *testing.T) {
	delivered := make(chan struct{})
	go func() { close(delivered) }()
	select { // change: TestDelivery
	case <-delivered:
	case <-time.After(hope):
		t.Error("nothing came") // cause: tight-timeout
	}
}

func TestPickUp(t *testing.T) {
	ready := make(chan struct{})
	go func() { close(ready) }()
	late := true
	select { // change: TestPickUp
	case <-ready:
		late = false
	case <-time.After(hope):
	}
	if late {
		t.Error("it wasn't ready") // cause: tight-timeout
	}
}

func TestQuote(t *testing.T) {
	if Quote(func() int { return 7 }, hope) != 7 {
		t.Error("no price") // cause: tight-timeout // change: TestQuote
	}
}

func TestFeatured(t *testing.T) {
	stock := map[int]bool{}
	for item := range 10_000 {
		stock[item] = true
	}
	if Featured(stock) == len(stock)-1 {
		t.Error("the newest is featured") // cause: map-order
	}
}

func TestReceipt(t *testing.T) {
	want := time.Now().Format(time.TimeOnly)
	if Receipt(time.Now) != want { // change: TestReceipt
		t.Error("another time") // cause: clock-edge
	}
}

func TestClose(t *testing.T) {
	var closed atomic.Bool
	<-Close(&closed)
	time.Sleep(hope)
	for _, want := range []bool{true, true} {
		if closed.Load() != want {
			t.Fatal("still open") // cause: early-assertion
		}
	}
}
