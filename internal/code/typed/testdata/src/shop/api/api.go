// Package api has a custom kind, and a manager for it.
package api

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	Timeout, Interval = time.Minute, time.Second
	BasketReady       = "Ready"
	OrderReady        = "Ready"
	Protection        = "shop/protect"
)

type Order struct {
	metav1.ObjectMeta
	Status struct {
		Conditions []metav1.Condition `json:"conditions"`
		Delivery   *struct {
			Van string `json:"van,omitempty"`
		} `json:"delivery,omitempty"`
		Notes map[string]string `protobuf:"bytes,3,rep,name=notes"`
	} `json:"status"`
}

func (o *Order) DeepCopy() *Order { return o }

type Server interface{ StartedChecker() func(any) error }

type Manager interface {
	GetClient() client.Client
	GetCache() interface{ WaitForCacheSync(any) bool }
	GetWebhookServer() Server
}
