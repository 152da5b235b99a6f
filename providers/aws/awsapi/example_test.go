package awsapi_test

import (
	"context"
	"fmt"
	"log"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/cloudhook-dev/cloudhook/providers/aws/awsapi"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim/awssim"
)

func ExampleNewFromClients() {
	simulator := awssim.New()
	machine := simulator.Fleet().Launch(cloudsim.Spec{})
	// A fork would use the aws.Config that it already has.
	config := aws.Config{
		Region:       "us-east-2",
		Credentials:  credentials.NewStaticCredentialsProvider("SIMUSER"+awssim.Account, "secret", ""),
		BaseEndpoint: &cloudsim.InMemory.URL,
		HTTPClient:   &http.Client{Transport: cloudsim.Transport(simulator)},
	}

	cloud, err := awsapi.NewFromClients(
		awsapi.Clients{EC2: ec2.NewFromConfig(config), STS: sts.NewFromConfig(config)},
		awsapi.Settings{ClusterID: "demo"},
	)
	if err != nil {
		log.Fatal(err)
	}
	instance, err := cloud.Get(context.Background(), machine.ProviderID)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(instance.Names.InstanceName, instance.Zone, instance.State)
	// Output: ip-10-0-0-5.us-east-2.compute.internal us-east-2a running
}
