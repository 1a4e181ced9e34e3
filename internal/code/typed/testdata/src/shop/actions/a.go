package actions

import (
	"context"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"shop/api"
)

var (
	ctx context.Context
	k8s client.Client
	mgr api.Manager
)

func mustCreate(ctx context.Context, c client.Client, o client.Object) {
	gomega.Expect(c.Create(ctx, o)).To(gomega.Succeed())
}

func times() {
	gomega.Eventually(true, "1s").Should(gomega.BeTrue())
	gomega.Eventually(true, "1s").Should(gomega.BeTrue())
	gomega.Eventually(true, "1s").Should(gomega.BeTrue())
	gomega.Eventually(true, "5s").Should(gomega.BeTrue())
	gomega.Eventually(true, api.Timeout, api.Interval).Should(gomega.BeTrue())
}

func finalizer(order *api.Order) {
	mustCreate(ctx, k8s, order) // names it
	ginkgo.By("deleting it")
	// It is protected.
	gomega.Expect(k8s.Delete(ctx, order)).To(gomega.Succeed()) // want "patched|finalizer - shop/protect"
}

func condition(key client.ObjectKey) {
	var order api.Order
	gomega.Eventually(func(g gomega.Gomega) {
		g.Expect(k8s.Get(ctx, key, &order)).To(gomega.Succeed()) // names it
		g.Expect(k8s.Update(ctx, &order)).To(gomega.Succeed())   // want "patched|condition Ready True"
	}, api.Timeout, api.Interval).Should(gomega.Succeed())
}

func fields(first, second *api.Order) {
	mustCreate(ctx, k8s, first)  // names it
	mustCreate(ctx, k8s, second) // want "patched|field status.delivery.van"
	mustCreate(ctx, k8s, first)  // names it
	mustCreate(ctx, k8s, second) // want "patched|field status.#3.a.b"
	mustCreate(ctx, k8s, second) // want "no field for status.other|field status.other"
}

func cached(second *api.Order) {
	gomega.Expect(k8s.Create(ctx, &api.Order{})).To(gomega.Succeed()) // names it
	mustCreate(ctx, k8s, second)                                      // want "patched|cached"
}

func gone(order *api.Order) {
	gomega.Expect(k8s.Delete(ctx, order)).To(gomega.Succeed()) // want "patched|gone"
}

func outOfSight(second *api.Order) {
	func() {
		first := &api.Order{}
		mustCreate(ctx, k8s, first) // names it
	}()
	mustCreate(ctx, k8s, second) // want "nothing in sight with which to wait for the Order to exist|exists"
}

func notReady(order *api.Order) {
	mustCreate(ctx, k8s, order) // want "patched|accepted"
	mustCreate(ctx, k8s, order) // want "patched|webhook"
	mustCreate(ctx, k8s, order) // want "patched|synced"
}
