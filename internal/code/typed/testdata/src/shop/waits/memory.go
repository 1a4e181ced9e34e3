package waits

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

type till struct {
	sales chan int
	sum   atomic.Int64
}

func openTill() *till {
	t := &till{sales: make(chan int)}
	go func() { t.sum.Add(int64(<-t.sales)) }()
	return t
}

func onlyTheCheckIsRepeated(t *testing.T) {
	till := openTill()
	till.sales <- 3
	time.Sleep(time.Millisecond)
	require.Equal(t, 3, till.sum.Load()) // want "patched"
}

func receivedBefore(t *testing.T) {
	sales := openTill().sales
	sale := <-sales
	require.Equal(t, 3, sale) // want "looks at nothing that could be read again"
}

func receivedInside(t *testing.T) {
	require.Equal(t, 3, <-openTill().sales) // want "takes from a channel"
}
