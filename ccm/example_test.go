package ccm_test

import (
	"context"
	"fmt"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/cloudhook-dev/cloudhook/ccm"
	"github.com/cloudhook-dev/cloudhook/ccm/inventory"
	"github.com/cloudhook-dev/cloudhook/providers/aws/awsapi"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim/awssim"
)

// A fork gets InstancesV2 from the SDK clients and informers that it already has.
func Example_fork() {
	sdk, factory := whatAForkHas()

	clients := awsapi.Clients{EC2: ec2.NewFromConfig(sdk), STS: sts.NewFromConfig(sdk)}
	cloud, err := awsapi.NewFromClients(clients, awsapi.Settings{ClusterID: "demo"})
	if err != nil {
		panic(err)
	}
	instances := ccm.NewInstances(inventory.New(cloud, inventory.Options{}), factory.Core().V1().Nodes().Lister(), ccm.Options{})

	// A Node under its short name, with no provider ID.
	metadata, err := instances.InstanceMetadata(context.Background(), &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: "ip-10-0-0-5"}})
	if err != nil {
		panic(err)
	}
	fmt.Println(metadata.ProviderID)
	// Output: aws:///us-east-2a/i-0910a61c29da04d18
}

func whatAForkHas() (aws.Config, informers.SharedInformerFactory) {
	simulator := awssim.New()
	simulator.Fleet().Launch(cloudsim.Spec{})
	return aws.Config{
		Region:       cloudsim.AWSRegion,
		Credentials:  credentials.NewStaticCredentialsProvider("SIMUSER"+awssim.Account, "secret", ""),
		BaseEndpoint: &cloudsim.InMemory.URL,
		HTTPClient:   &http.Client{Transport: cloudsim.Transport(simulator)},
	}, informers.NewSharedInformerFactory(fake.NewClientset(), 0)
}
