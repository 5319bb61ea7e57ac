AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: ebs-handoff moves EBS volumes between EC2 instances, with their mounts and services.

Parameters:
  KmsKeyArns:
    Type: CommaDelimitedList
    Default: ""
    AllowedPattern: "^(arn:[a-z-]+:kms:[a-z0-9-]+:[0-9]{12}:key/[A-Za-z0-9-]+)?$"
    ConstraintDescription: must be key ARNs joined by commas; an alias does not work in an IAM policy
    Description: >-
      The customer managed keys that encrypt the volumes, and the root volumes of instances that may be stopped.
      The default aws/ebs key needs no entry.
  AlertEmail:
    Type: String
    Default: ""
    AllowedPattern: "^([^@\\s]+@[^@\\s]+)?$"
    ConstraintDescription: must be one e-mail address
    Description: Who is told of a stuck run, a failed automatic run, or a set that stays orphaned. They must confirm by e-mail.
  Groups:
    Type: CommaDelimitedList
    Default: ""
    Description: The groups that this stack serves, or none for all. Two stacks in one account and region must serve different groups.
  LogRetentionDays:
    Type: Number
    Default: 90
    AllowedValues: [1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 2192, 2557, 2922, 3288, 3653]
    Description: How long the functions' logs are kept.
  PermissionsBoundary:
    Type: String
    Default: ""
    AllowedPattern: "^(arn:[a-z-]+:iam::(aws|[0-9]{12}):policy/.+)?$"
    ConstraintDescription: must be the ARN of a managed policy
    Description: A permissions boundary for every role of the stack, if your account demands one.
  Architecture:
    Type: String
    Default: x86_64
    AllowedValues: [x86_64, arm64]
    Description: What the functions were built for. arm64 needs cargo lambda build --release --arm64.

Conditions:
  HasBoundary: !Not [!Equals [!Ref PermissionsBoundary, ""]]
  HasKeys: !Not [!Equals [!Join ["", !Ref KmsKeyArns], ""]]
  HasEmail: !Not [!Equals [!Ref AlertEmail, ""]]

Globals:
  Function:
    Runtime: provided.al2023
    Architectures: [!Ref Architecture]
    Handler: bootstrap
    MemorySize: 256
    Timeout: 60
    LoggingConfig: {LogFormat: JSON}
    Environment:
      Variables:
        LEDGER_TABLE: !Ref Ledger
        INSPECT_DOCUMENT: !Ref InspectDocument
        RELEASE_DOCUMENT: !Ref ReleaseDocument
        ACQUIRE_DOCUMENT: !Ref AcquireDocument
        ALERT_TOPIC: !Ref Alerts
        GROUPS: !Join [",", !Ref Groups]
        KMS_KEY_ARNS: !Join [",", !Ref KmsKeyArns]
        # Built from the name, because the machine refers to the functions.
        STATE_MACHINE_ARN: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}

Resources:
  StateMachine:
    Type: AWS::Serverless::StateMachine
    Properties:
      Name: !Ref AWS::StackName
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref "AWS::NoValue"]
      DefinitionUri: ../statemachine/handoff.asl.json
      DefinitionSubstitutions:
        PrepareArn: !GetAtt PrepareFunction.Arn
        StageArn: !GetAtt StageFunction.Arn
        QuiesceArn: !GetAtt QuiesceFunction.Arn
        StopArn: !GetAtt StopFunction.Arn
        DetachArn: !GetAtt DetachFunction.Arn
        VerifyArn: !GetAtt VerifyFunction.Arn
        AttachArn: !GetAtt AttachFunction.Arn
        ResumeArn: !GetAtt ResumeFunction.Arn
        FinishArn: !GetAtt FinishFunction.Arn
      Policies:
        - Version: "2012-10-17"
          Statement:
            # The machine only calls its steps.
            - Effect: Allow
              Action: lambda:InvokeFunction
              Resource:
                - !GetAtt PrepareFunction.Arn
                - !GetAtt StageFunction.Arn
                - !GetAtt QuiesceFunction.Arn
                - !GetAtt StopFunction.Arn
                - !GetAtt DetachFunction.Arn
                - !GetAtt VerifyFunction.Arn
                - !GetAtt AttachFunction.Arn
                - !GetAtt ResumeFunction.Arn
                - !GetAtt FinishFunction.Arn

  # Retained, because it is the only record of how a detached volume was mounted.
  Ledger:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - {AttributeName: pk, AttributeType: S}
        - {AttributeName: sk, AttributeType: S}
      KeySchema:
        - {AttributeName: pk, KeyType: HASH}
        - {AttributeName: sk, KeyType: RANGE}
      PointInTimeRecoverySpecification:
        PointInTimeRecoveryEnabled: true
      # Only the items of runs that no recovery could need have this attribute.
      TimeToLiveSpecification: {AttributeName: expires, Enabled: true}

  Alerts:
    Type: AWS::SNS::Topic
  AlertsByEmail:
    Type: AWS::SNS::Subscription
    Condition: HasEmail
    Properties: {TopicArn: !Ref Alerts, Protocol: email, Endpoint: !Ref AlertEmail}

  # Events that EventBridge could not deliver, or that dispatch failed on three times. The sweep makes up for them.
  DeadLetters:
    Type: AWS::SQS::Queue
    Properties:
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: true
  DeadLettersPolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref DeadLetters]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # For this stack's rules alone.
          - Effect: Allow
            Principal: {Service: events.amazonaws.com}
            Action: sqs:SendMessage
            Resource: !GetAtt DeadLetters.Arn
            Condition:
              ArnEquals:
                aws:SourceArn:
                  - !GetAtt DispatchFunctionTags.Arn
                  - !GetAtt DispatchFunctionLifecycle.Arn
                  - !GetAtt DispatchFunctionSpot.Arn
                  - !GetAtt DispatchFunctionInstances.Arn
                  - !GetAtt DispatchFunctionExecutions.Arn

  # The documents. `cargo xtask generate` writes their contents from guest/.
  # A name has a prefix because it may not begin with aws, amazon or amzn, as a stack's name may.
  # CloudFormation cannot replace a named document, so a change makes a new version, and the functions send $LATEST.

  InspectDocument:
    Type: AWS::SSM::Document
    Properties:
      Name: !Sub guest-${AWS::StackName}-inspect
      DocumentType: Command
      UpdateMethod: NewVersion
      Content:
        Fn::Transform: {Name: "AWS::Include", Parameters: {Location: documents/inspect.yaml}}

  ReleaseDocument:
    Type: AWS::SSM::Document
    Properties:
      Name: !Sub guest-${AWS::StackName}-release
      DocumentType: Command
      UpdateMethod: NewVersion
      Content:
        Fn::Transform: {Name: "AWS::Include", Parameters: {Location: documents/release.yaml}}

  AcquireDocument:
    Type: AWS::SSM::Document
    Properties:
      Name: !Sub guest-${AWS::StackName}-acquire
      DocumentType: Command
      UpdateMethod: NewVersion
      Content:
        Fn::Transform: {Name: "AWS::Include", Parameters: {Location: documents/acquire.yaml}}

  # The steps. Each has its own role, made of the policies further down.

  PrepareFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: ../target/lambda/prepare
      Role: !GetAtt PrepareRole.Arn
      LoggingConfig: {LogGroup: !Ref PrepareLogs}
  PrepareLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/lambda/${AWS::StackName}/prepare
      RetentionInDays: !Ref LogRetentionDays
  PrepareRole:
    Type: AWS::IAM::Role
    Properties:
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref "AWS::NoValue"]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns:
        - !Ref MayKeepRecords
        - !Ref MayObserve
        - !Ref MayHeartbeat
        - !Ref MaySurvey
        - !Ref MayCheck
        - !Ref MayStartRuns
        - !Ref MayCommand
        - !Ref MayInspect
        - !Ref MayRelease

  StageFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: ../target/lambda/stage
      Role: !GetAtt StageRole.Arn
      LoggingConfig: {LogGroup: !Ref StageLogs}
  StageLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/lambda/${AWS::StackName}/stage
      RetentionInDays: !Ref LogRetentionDays
  StageRole:
    Type: AWS::IAM::Role
    Properties:
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref "AWS::NoValue"]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns:
        - !Ref MayKeepRecords
        - !Ref MayObserve
        - !Ref MayHeartbeat
        - !Ref MayKeepVolumes
        - !Ref MayCopy
        - !Ref MayStart
        - !If [HasKeys, !Ref MayUseKeys, !Ref "AWS::NoValue"]

  QuiesceFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: ../target/lambda/quiesce
      Role: !GetAtt QuiesceRole.Arn
      LoggingConfig: {LogGroup: !Ref QuiesceLogs}
  QuiesceLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/lambda/${AWS::StackName}/quiesce
      RetentionInDays: !Ref LogRetentionDays
  QuiesceRole:
    Type: AWS::IAM::Role
    Properties:
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref "AWS::NoValue"]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns: [!Ref MayKeepRecords, !Ref MayObserve, !Ref MayHeartbeat, !Ref MayCommand, !Ref MayRelease]

  StopFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: ../target/lambda/stop
      Role: !GetAtt StopRole.Arn
      LoggingConfig: {LogGroup: !Ref StopLogs}
  StopLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/lambda/${AWS::StackName}/stop
      RetentionInDays: !Ref LogRetentionDays
  StopRole:
    Type: AWS::IAM::Role
    Properties:
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref "AWS::NoValue"]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns: [!Ref MayKeepRecords, !Ref MayObserve, !Ref MayStop]

  DetachFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: ../target/lambda/detach
      Role: !GetAtt DetachRole.Arn
      LoggingConfig: {LogGroup: !Ref DetachLogs}
  DetachLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/lambda/${AWS::StackName}/detach
      RetentionInDays: !Ref LogRetentionDays
  DetachRole:
    Type: AWS::IAM::Role
    Properties:
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref "AWS::NoValue"]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns: [!Ref MayKeepRecords, !Ref MayObserve, !Ref MayHeartbeat, !Ref MayCommand, !Ref MayInspect, !Ref MayDetach]

  VerifyFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: ../target/lambda/verify
      Role: !GetAtt VerifyRole.Arn
      LoggingConfig: {LogGroup: !Ref VerifyLogs}
  VerifyLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/lambda/${AWS::StackName}/verify
      RetentionInDays: !Ref LogRetentionDays
  VerifyRole:
    Type: AWS::IAM::Role
    Properties:
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref "AWS::NoValue"]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns: [!Ref MayKeepRecords, !Ref MayObserve, !Ref MayHeartbeat, !Ref MayCompleteHooks, !Ref MayDetach]

  AttachFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: ../target/lambda/attach
      Role: !GetAtt AttachRole.Arn
      LoggingConfig: {LogGroup: !Ref AttachLogs}
  AttachLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/lambda/${AWS::StackName}/attach
      RetentionInDays: !Ref LogRetentionDays
  AttachRole:
    Type: AWS::IAM::Role
    Properties:
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref "AWS::NoValue"]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns:
        - !Ref MayKeepRecords
        - !Ref MayObserve
        - !Ref MayHeartbeat
        - !Ref MayAttach
        - !Ref MayDetach
        - !Ref MayCommand
        - !Ref MayAcquire
        - !If [HasKeys, !Ref MayUseKeys, !Ref "AWS::NoValue"]

  ResumeFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: ../target/lambda/resume
      Role: !GetAtt ResumeRole.Arn
      LoggingConfig: {LogGroup: !Ref ResumeLogs}
  ResumeLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/lambda/${AWS::StackName}/resume
      RetentionInDays: !Ref LogRetentionDays
  ResumeRole:
    Type: AWS::IAM::Role
    Properties:
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref "AWS::NoValue"]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns:
        - !Ref MayKeepRecords
        - !Ref MayObserve
        - !Ref MayHeartbeat
        - !Ref MayCommand
        - !Ref MayAcquire
        - !Ref MayStart
        - !If [HasKeys, !Ref MayUseKeys, !Ref "AWS::NoValue"]

  FinishFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: ../target/lambda/finish
      Role: !GetAtt FinishRole.Arn
      LoggingConfig: {LogGroup: !Ref FinishLogs}
  FinishLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/lambda/${AWS::StackName}/finish
      RetentionInDays: !Ref LogRetentionDays
  FinishRole:
    Type: AWS::IAM::Role
    Properties:
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref "AWS::NoValue"]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns: [!Ref MayKeepRecords, !Ref MayObserve, !Ref MayCompleteHooks, !Ref MayAlert, !Ref MayPublish]

  DispatchFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: ../target/lambda/dispatch
      Role: !GetAtt DispatchRole.Arn
      LoggingConfig: {LogGroup: !Ref DispatchLogs}
      DeadLetterQueue: {Type: SQS, TargetArn: !GetAtt DeadLetters.Arn}
      Events:
        # One of our tags was written or removed.
        Tags:
          Type: EventBridgeRule
          Properties:
            DeadLetterConfig: {Arn: !GetAtt DeadLetters.Arn}
            RetryPolicy: {MaximumEventAgeInSeconds: 3600}
            Pattern:
              source: [aws.tag]
              detail-type: [Tag Change on Resource]
              detail:
                service: [ec2]
                resource-type: [volume, instance]
                changed-tag-keys: [{prefix: "ebs-handoff:"}]
        # Any hook: one that is not ours still gives time for a clean release.
        Lifecycle:
          Type: EventBridgeRule
          Properties:
            DeadLetterConfig: {Arn: !GetAtt DeadLetters.Arn}
            RetryPolicy: {MaximumEventAgeInSeconds: 3600}
            Pattern:
              source: [aws.autoscaling]
              detail-type: [EC2 Instance-launch Lifecycle Action, EC2 Instance-terminate Lifecycle Action]
        # Two minutes are left.
        Spot:
          Type: EventBridgeRule
          Properties:
            DeadLetterConfig: {Arn: !GetAtt DeadLetters.Arn}
            RetryPolicy: {MaximumEventAgeInSeconds: 3600}
            Pattern:
              source: [aws.ec2]
              detail-type: [EC2 Spot Instance Interruption Warning]
        # A standby has come, or a holder has gone. These events carry no tags to select by.
        Instances:
          Type: EventBridgeRule
          Properties:
            DeadLetterConfig: {Arn: !GetAtt DeadLetters.Arn}
            RetryPolicy: {MaximumEventAgeInSeconds: 3600}
            Pattern:
              source: [aws.ec2]
              detail-type: [EC2 Instance State-change Notification]
              detail:
                state: [running, shutting-down, terminated]
        # A run has freed a set, or was cut off.
        Executions:
          Type: EventBridgeRule
          Properties:
            DeadLetterConfig: {Arn: !GetAtt DeadLetters.Arn}
            RetryPolicy: {MaximumEventAgeInSeconds: 3600}
            Pattern:
              source: [aws.states]
              detail-type: [Step Functions Execution Status Change]
              detail:
                stateMachineArn: [!Ref StateMachine]
                status: [SUCCEEDED, FAILED, TIMED_OUT, ABORTED]
        # Every event above is best effort.
        Sweep:
          Type: Schedule
          Properties:
            Schedule: rate(1 minute)
  DispatchLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/lambda/${AWS::StackName}/dispatch
      RetentionInDays: !Ref LogRetentionDays
  DispatchRole:
    Type: AWS::IAM::Role
    Properties:
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref "AWS::NoValue"]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns:
        - !Ref MayKeepRecords
        - !Ref MayObserve
        - !Ref MaySurvey
        - !Ref MayStartRuns
        - !Ref MayCompleteHooks
        - !Ref MayAlert
        - !Ref MayDispatch

  # For infra/terraform/attachment, which finds it by its name.
  TerraformFunction:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Sub ${AWS::StackName}-terraform
      CodeUri: ../target/lambda/terraform
      Role: !GetAtt TerraformRole.Arn
      LoggingConfig: {LogGroup: !Ref TerraformLogs}
      Timeout: 900
  TerraformLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/lambda/${AWS::StackName}/terraform
      RetentionInDays: !Ref LogRetentionDays
  TerraformRole:
    Type: AWS::IAM::Role
    Properties:
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref "AWS::NoValue"]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns: [!Ref MayKeepRecords, !Ref MayObserve, !Ref MayStartRuns]

  # The functions report failed runs themselves. The alarms are for what they cannot report, and for what lingers.

  SweepsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: No sweep has finished for 15 minutes, so nothing automatic may be happening. See the log of dispatch.
      Namespace: ebs-handoff
      MetricName: Sweeps
      Dimensions: [{Name: Stack, Value: !Ref "AWS::StackName"}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 3
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
      AlarmActions: [!Ref Alerts]
  FinishAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The finish function keeps failing, so runs may end with no report and no alert. See its log.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref FinishFunction}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 5
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Alerts]
  DeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Events could not be delivered or handled. Read the dead-letter queue, then purge it.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt DeadLetters.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Alerts]
  QuarantineAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A volume has been waiting for ebs-handoff recover for an hour.
      Namespace: ebs-handoff
      MetricName: QuarantinedVolumes
      Dimensions: [{Name: Stack, Value: !Ref "AWS::StackName"}]
      Statistic: Minimum
      Period: 300
      EvaluationPeriods: 12
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Alerts]
  OrphansAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A set has been waiting for a standby for an hour.
      Namespace: ebs-handoff
      MetricName: OrphanedSets
      Dimensions: [{Name: Stack, Value: !Ref "AWS::StackName"}]
      Statistic: Minimum
      Period: 300
      EvaluationPeriods: 12
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Alerts]

  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Properties:
      # Dashboards are global, and stacks' names are not.
      DashboardName: !Sub ${AWS::StackName}-${AWS::Region}
      DashboardBody: !Sub |
        {"widgets": [
          {"type": "metric", "x": 0, "y": 0, "width": 8, "height": 6, "properties": {
            "title": "Runs", "region": "${AWS::Region}", "stat": "Sum", "period": 300, "metrics": [
            ["ebs-handoff", "Done", "Stack", "${AWS::StackName}"],
            ["ebs-handoff", "Refused", "Stack", "${AWS::StackName}"],
            ["ebs-handoff", "RolledBack", "Stack", "${AWS::StackName}"],
            ["ebs-handoff", "Stuck", "Stack", "${AWS::StackName}"]]}},
          {"type": "metric", "x": 8, "y": 0, "width": 8, "height": 6, "properties": {
            "title": "Longest outage", "region": "${AWS::Region}", "stat": "Maximum", "period": 300, "metrics": [
            ["ebs-handoff", "OutageSeconds", "Stack", "${AWS::StackName}"]]}},
          {"type": "metric", "x": 16, "y": 0, "width": 8, "height": 6, "properties": {
            "title": "Waiting", "region": "${AWS::Region}", "stat": "Maximum", "period": 300, "metrics": [
            ["ebs-handoff", "OrphanedSets", "Stack", "${AWS::StackName}"],
            ["ebs-handoff", "QuarantinedVolumes", "Stack", "${AWS::StackName}"]]}},
          {"type": "alarm", "x": 0, "y": 6, "width": 24, "height": 3, "properties": {"title": "Alarms", "alarms": [
            "${SweepsAlarm.Arn}", "${FinishAlarm.Arn}", "${DeadLettersAlarm.Arn}", "${QuarantineAlarm.Arn}", "${OrphansAlarm.Arn}"]}}
        ]}

  # The policies. Whatever changes a volume or an instance needs the tag ebs-handoff:group on it, and no role can
  # write that tag on anything that exists.

  MayKeepRecords:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # Every step reads its run and its leases, and many leases in one query.
          - Effect: Allow
            Action: ["dynamodb:BatchGetItem", "dynamodb:Query"]
            Resource: !GetAtt Ledger.Arn
          # It writes only in transactions, which check each item's revision.
          - Effect: Allow
            Action: dynamodb:PutItem
            Resource: !GetAtt Ledger.Arn
            Condition: {"ForAnyValue:StringEquals": {"dynamodb:EnclosingOperation": TransactWriteItems}}
          # It logs to one of this stack's groups.
          - Effect: Allow
            Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
            Resource: !Sub arn:${AWS::Partition}:logs:${AWS::Region}:${AWS::AccountId}:log-group:/aws/lambda/${AWS::StackName}/*

  MayObserve:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # A step looks before and after it acts. IAM cannot narrow these calls.
          - Effect: Allow
            Action: ["ec2:DescribeInstances", "ec2:DescribeVolumes"]
            Resource: "*"

  MayCheck:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # Attachment limits, a snapshot to restore, and whether a Spot instance can be started again. IAM cannot
          # narrow these calls.
          - Effect: Allow
            Action: ["ec2:DescribeInstanceTypes", "ec2:DescribeSnapshots", "ec2:DescribeSpotInstanceRequests"]
            Resource: "*"
          # The key that a copy of an unencrypted volume would get. These are settings of the account.
          - Effect: Allow
            Action: ["ec2:GetEbsDefaultKmsKeyId", "ec2:GetEbsEncryptionByDefault"]
            Resource: "*"
          # Stop protection and Marketplace codes show nowhere else.
          - Effect: Allow
            Action: ["ec2:DescribeInstanceAttribute", "ec2:DescribeVolumeAttribute"]
            Resource:
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:volume/*
            Condition: {"Null": {"aws:ResourceTag/ebs-handoff:group": "false"}}
          # A volume whose key is disabled cannot be attached again, not even to its source. The key may be any.
          - Effect: Allow
            Action: kms:DescribeKey
            Resource: !Sub arn:${AWS::Partition}:kms:${AWS::Region}:*:key/*
          # A dry run shows whether the key's own policy lets this stack in.
          - !If
            - HasKeys
            - {Effect: Allow, Action: "kms:GenerateDataKeyWithoutPlaintext", Resource: !Ref KmsKeyArns}
            - !Ref AWS::NoValue

  MayStartRuns:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # A lease is taken over only once its execution has closed.
          - Effect: Allow
            Action: states:DescribeExecution
            Resource: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${AWS::StackName}:*
          # To recover the run that held it, and for dispatch to start what is due.
          - Effect: Allow
            Action: states:StartExecution
            Resource: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}

  MaySurvey:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # Whether an instance is on its way in or out. IAM cannot narrow this call.
          - Effect: Allow
            Action: autoscaling:DescribeAutoScalingInstances
            Resource: "*"

  MayHeartbeat:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # To hold an instance for as long as its run takes.
          - Effect: Allow
            Action: autoscaling:RecordLifecycleActionHeartbeat
            Resource: !Sub arn:${AWS::Partition}:autoscaling:${AWS::Region}:${AWS::AccountId}:autoScalingGroup:*:autoScalingGroupName/*
            Condition: {"Null": {"autoscaling:ResourceTag/ebs-handoff:group": "false"}}

  MayCompleteHooks:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # To let an instance go on, or abandon a standby that cannot serve.
          - Effect: Allow
            Action: autoscaling:CompleteLifecycleAction
            Resource: !Sub arn:${AWS::Partition}:autoscaling:${AWS::Region}:${AWS::AccountId}:autoScalingGroup:*:autoScalingGroupName/*
            Condition: {"Null": {"autoscaling:ResourceTag/ebs-handoff:group": "false"}}

  MayAlert:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # To tell a person.
          - Effect: Allow
            Action: sns:Publish
            Resource: !Ref Alerts

  MayPublish:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # To publish each report, under our own name only.
          - Effect: Allow
            Action: events:PutEvents
            Resource: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:event-bus/default
            Condition: {StringEquals: {"events:source": ebs-handoff}}

  MayDispatch:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # To find our hooks when their event was lost. IAM cannot narrow this call.
          - Effect: Allow
            Action: autoscaling:DescribeLifecycleHooks
            Resource: "*"
          # Lambda sends a failed event to the queue under the function's role.
          - Effect: Allow
            Action: sqs:SendMessage
            Resource: !GetAtt DeadLetters.Arn

  MayCommand:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # SendCommand is checked on the instance and on the document. This is the instance half.
          - Effect: Allow
            Action: ssm:SendCommand
            Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
            Condition: {"Null": {"ssm:resourceTag/ebs-handoff:group": "false"}}
          # The guest's reply is the command's output. IAM cannot narrow this call.
          - Effect: Allow
            Action: ssm:GetCommandInvocation
            Resource: "*"

  MayInspect:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # To learn what a guest has mounted, and to renew a proof of release.
          - Effect: Allow
            Action: ssm:SendCommand
            Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:document/${InspectDocument}

  MayRelease:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # To stop services and unmount, and to advance a guest's fence before a rollback.
          - Effect: Allow
            Action: ssm:SendCommand
            Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:document/${ReleaseDocument}

  MayAcquire:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # To mount and start services.
          - Effect: Allow
            Action: ssm:SendCommand
            Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:document/${AcquireDocument}

  MayKeepVolumes:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # To turn DeleteOnTermination off.
          - Effect: Allow
            Action: ec2:ModifyInstanceAttribute
            Resource:
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:volume/*
            Condition: {"Null": {"aws:ResourceTag/ebs-handoff:group": "false"}}
          # The same call can change user data and more. AWS does not document what ec2:Attribute holds for a block
          # device mapping, so the other attributes are denied by name.
          - Effect: Deny
            Action: ec2:ModifyInstanceAttribute
            Resource: "*"
            Condition:
              StringEqualsIgnoreCase:
                ec2:Attribute: [
                  disableApiStop, disableApiTermination, ebsOptimized, enaSupport, enclaveOptions, groupSet,
                  instanceInitiatedShutdownBehavior, instanceType, kernel, productCodes, ramdisk, rootDeviceName,
                  sourceDestCheck, sriovNetSupport, userData]

  MayCopy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # To see a snapshot through. IAM cannot narrow this call.
          - Effect: Allow
            Action: ec2:DescribeSnapshots
            Resource: "*"
          # Each call is checked on what it reads, which must be enrolled...
          - Effect: Allow
            Action: ec2:CreateSnapshot
            Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:volume/*
            Condition: {"Null": {"aws:ResourceTag/ebs-handoff:group": "false"}}
          - Effect: Allow
            Action: ec2:CreateVolume
            Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}::snapshot/*
            Condition: {"Null": {"aws:ResourceTag/ebs-handoff:group": "false"}}
          # ...and on what it makes, which must be marked as temporary.
          - Effect: Allow
            Action: ec2:CreateSnapshot
            Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}::snapshot/*
            Condition: {"Null": {"aws:RequestTag/ebs-handoff:temporary": "false"}}
          - Effect: Allow
            Action: ec2:CreateVolume
            Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:volume/*
            Condition: {"Null": {"aws:RequestTag/ebs-handoff:temporary": "false"}}
          # Tags are written only in those calls, so nothing that exists can be marked.
          - Effect: Allow
            Action: ec2:CreateTags
            Resource:
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}::snapshot/*
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:volume/*
            Condition: {StringEquals: {"ec2:CreateAction": [CreateSnapshot, CreateVolume]}}
          # Only what is marked can be deleted.
          - Effect: Allow
            Action: ["ec2:DeleteSnapshot", "ec2:DeleteVolume"]
            Resource:
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}::snapshot/*
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:volume/*
            Condition: {"Null": {"aws:ResourceTag/ebs-handoff:temporary": "false"}}
          # A volume that is kept loses the mark. DeleteTags with no key at all would remove every tag.
          - Effect: Allow
            Action: ec2:DeleteTags
            Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:volume/*
            Condition:
              ForAllValues:StringLike: {"aws:TagKeys": "ebs-handoff:temporary"}
              "Null": {"aws:TagKeys": "false", "aws:ResourceTag/ebs-handoff:group": "false"}

  MayStart:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # To start a stopped target, or a source that a run stopped.
          - Effect: Allow
            Action: ec2:StartInstances
            Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
            Condition: {"Null": {"aws:ResourceTag/ebs-handoff:group": "false"}}

  MayStop:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # To free a volume that the guest cannot release.
          - Effect: Allow
            Action: ec2:StopInstances
            Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
            Condition: {"Null": {"aws:ResourceTag/ebs-handoff:group": "false"}}

  MayDetach:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # To take a released volume off its source, to force that, and to undo an attachment that hangs.
          - Effect: Allow
            Action: ec2:DetachVolume
            Resource:
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:volume/*
            Condition: {"Null": {"aws:ResourceTag/ebs-handoff:group": "false"}}

  MayAttach:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # To give the volume to its target, or back to its source.
          - Effect: Allow
            Action: ec2:AttachVolume
            Resource:
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:volume/*
            Condition: {"Null": {"aws:ResourceTag/ebs-handoff:group": "false"}}

  MayUseKeys:
    Type: AWS::IAM::ManagedPolicy
    Condition: HasKeys
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # EC2 makes a grant in the caller's name when it attaches an encrypted volume or starts its instance.
          - Effect: Allow
            Action: kms:CreateGrant
            Resource: !Ref KmsKeyArns
            Condition: {Bool: {"kms:GrantIsForAWSResource": "true"}}
          # The rest of what EBS encryption asks of a caller, and only when EC2 does the asking.
          - Effect: Allow
            Action: ["kms:Decrypt", "kms:DescribeKey", "kms:GenerateDataKeyWithoutPlaintext", "kms:ReEncrypt*"]
            Resource: !Ref KmsKeyArns
            Condition: {StringEquals: {"kms:ViaService": !Sub "ec2.${AWS::Region}.amazonaws.com"}}

Outputs:
  StateMachineArn:
    Description: Start an execution of this machine with a request as its input.
    Value: !Ref StateMachine
  LedgerTable:
    Description: The table of leases, runs and layouts. It outlives the stack.
    Value: !Ref Ledger
  InspectDocumentName:
    Description: The document that `ebs-handoff doctor` sends. It changes nothing.
    Value: !Ref InspectDocument
  AlertTopicArn:
    Description: Subscribe to this to hear of whatever needs a person.
    Value: !Ref Alerts
  DeadLetterQueueUrl:
    Description: Events that could not be delivered or handled.
    Value: !Ref DeadLetters
  TerraformFunctionArn:
    Description: Whoever applies the Terraform module attachment needs lambda:InvokeFunction on this.
    Value: !GetAtt TerraformFunction.Arn
  KeyUserRoleArns:
    Description: The roles that the policy of each key in KmsKeyArns must let in, joined by commas.
    Value: !Sub ${PrepareRole.Arn},${StageRole.Arn},${AttachRole.Arn},${ResumeRole.Arn}
