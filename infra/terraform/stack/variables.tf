variable "bucket" {
  description = "An S3 bucket in this Region, for the template and the functions' code."
  type        = string
  nullable    = false
}

variable "stack_name" {
  description = "The name of the CloudFormation stack."
  type        = string
  default     = "ebs-handoff"
  nullable    = false
}

variable "parameters" {
  description = "The template's parameters, such as KmsKeyArns and AlertEmail. Join a list with commas."
  type        = map(string)
  default     = {}
  nullable    = false
}

variable "functions_dir" {
  description = "The directory with NAME/bootstrap.zip for each function. By default, target/lambda in this checkout."
  type        = string
  default     = null
}

variable "tags" {
  description = "Tags for the stack, which CloudFormation passes on to its resources."
  type        = map(string)
  default     = {}
  nullable    = false
}
