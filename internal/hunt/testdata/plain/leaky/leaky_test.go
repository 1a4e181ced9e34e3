package leaky

import (
	"fmt"
	"os"
	"sync/atomic"
	"testing"
	"time"
)

var running atomic.Int64

func TestMain(m *testing.M) {
	code := m.Run()
	time.Sleep(100 * time.Millisecond)
	if running.Load() > 0 {
		fmt.Println("a goroutine is left")
		code = 1
	}
	os.Exit(code)
}

func TestStart(*testing.T) {
	running.Add(1)
	go func() { running.Add(-1) }()
}
