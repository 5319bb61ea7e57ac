# Does what `sam deploy` does: uploads each local file that the template names, and deploys it with their S3 addresses.

data "aws_partition" "this" {}

data "aws_region" "this" {}

locals {
  infra         = "${path.module}/../.."
  functions_dir = coalesce(var.functions_dir, "${local.infra}/../target/lambda")
  source        = file("${local.infra}/template.yaml")

  # As text, because yamldecode cannot read CloudFormation's tags. The key is the path as the template has it.
  files = merge(
    { for found in regexall("CodeUri: (\\S+)", local.source) : found[0] => "${local.functions_dir}/${basename(found[0])}/bootstrap.zip" },
    { for found in regexall("(?:DefinitionUri|Location): ([^\\s}]+)", local.source) : found[0] => "${local.infra}/${found[0]}" },
  )

  # CloudFormation notices a new address, and not new contents.
  prefix   = "${var.stack_name}/${sha256(join("", [local.source], [for file in local.files : filesha256(file)]))}"
  template = replace(local.source, "/(CodeUri|DefinitionUri|Location): (?:\\.\\./)?([^\\s}]+)/", "$1: \"s3://${var.bucket}/${local.prefix}/$2\"")
}

# A failed update of the stack rolls back to the old objects, so they go last.
resource "aws_s3_object" "file" {
  for_each = local.files

  bucket = var.bucket
  key    = "${local.prefix}/${trimprefix(each.key, "../")}"
  source = each.value

  lifecycle {
    create_before_destroy = true
  }
}

resource "aws_s3_object" "template" {
  bucket  = var.bucket
  key     = "${local.prefix}/template.yaml"
  content = local.template

  lifecycle {
    create_before_destroy = true
  }
}

resource "aws_cloudformation_stack" "this" {
  name         = var.stack_name
  template_url = "https://s3.${data.aws_region.this.region}.${data.aws_partition.this.dns_suffix}/${var.bucket}/${aws_s3_object.template.key}"
  capabilities = ["CAPABILITY_IAM", "CAPABILITY_AUTO_EXPAND"]
  parameters   = var.parameters
  tags         = var.tags

  depends_on = [aws_s3_object.file]
}
